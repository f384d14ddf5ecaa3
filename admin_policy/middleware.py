import logging
import sys
from collections.abc import Callable
from http import HTTPStatus

from django.db import DataError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from django.views import defaults

from admin_policy.errors import DATABASE_AWAY, BadInput, Refusal

logger = logging.getLogger(__name__)

JSON = "application/json; charset=utf-8"

Handler = Callable[[HttpRequest], HttpResponse]


def error_response(message: str, status: int) -> JsonResponse:
    return JsonResponse({"error": message}, status=status, content_type=JSON)


def api_conventions(get_response: Handler) -> Handler:
    """Under /api/, nothing is cached and every error is JSON, even those that Django makes."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if not request.path_info.startswith("/api/"):
            return response
        if response.status_code >= 400 and response.get("Content-Type") != JSON:
            status = HTTPStatus(response.status_code)
            response.content = error_response(status.phrase.lower(), status).content
            response["Content-Type"], response["Content-Length"] = JSON, len(response.content)
        response["Cache-Control"] = "no-store"
        response["Referrer-Policy"] = "no-referrer"
        return response

    return middleware


def refusal_response(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    """A page, or JSON for programs and for htmx to show in place."""
    response: HttpResponse
    if "HX-Request" in request.headers or request.path_info.startswith("/api/"):
        response = error_response(str(refusal), refusal.status)
    else:
        context = {"message": str(refusal), "status": refusal.status}
        response = render(request, "error.html", context, status=refusal.status)
    for name, value in refusal.headers.items():
        response[name] = value
    return response


def server_error(request: HttpRequest) -> HttpResponse:
    """With no page around the reason, since that would need the database too."""
    if not isinstance(sys.exception(), OperationalError):
        return defaults.server_error(request)
    response = error_response(DATABASE_AWAY, HTTPStatus.SERVICE_UNAVAILABLE)
    response["Retry-After"] = 5
    return response


class RefusalPages(MiddlewareMixin):
    # As the innermost, it keeps all middleware on one thread. Else each hook is a hop to it.
    async_capable = False

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, DataError) and not request.path_info.startswith("/internal/"):
            # Actions check their own fields, so this is one that they have missed.
            logger.warning("%s: %s", request.path, exception)
            exception = BadInput("a value is too long, or a number too large, to be stored")
        return refusal_response(request, exception) if isinstance(exception, Refusal) else None
