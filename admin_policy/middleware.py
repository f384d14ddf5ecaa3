from collections.abc import Callable
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from admin_policy.errors import Refusal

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


class RefusalPages(MiddlewareMixin):
    """Shows an action's refusal as a page, or hands it to htmx to show in place."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, Refusal):
            return None
        if "HX-Request" in request.headers or request.path_info.startswith("/api/"):
            return error_response(str(exception), exception.status)
        return render(request, "error.html", {"message": str(exception)}, status=exception.status)
