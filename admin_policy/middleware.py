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


def refusal_response(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    """A page, or JSON for programs and for htmx to show in place."""
    if "HX-Request" in request.headers or request.path_info.startswith("/api/"):
        return error_response(str(refusal), refusal.status)
    context = {"message": str(refusal), "status": refusal.status}
    return render(request, "error.html", context, status=refusal.status)


class RefusalPages(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return refusal_response(request, exception) if isinstance(exception, Refusal) else None
