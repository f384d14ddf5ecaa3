from importlib.metadata import version
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.renderers import JSONRenderer
from pydantic_core import to_json

from admin_policy.api import router as sign_in_router
from admin_policy.errors import Refusal
from admin_policy.json_api import Cookie, PersonalToken, StrictParser
from admin_policy.middleware import error_response
from cards.api import router as cards_router
from cards.source_api import router as sources_router
from crabfleet.overview_api import router as overview_router
from crabfleet.state_api import router as state_router
from sessions import workspace_api
from sessions.api import link_router
from sessions.api import router as sessions_router


class CompactRenderer(JSONRenderer):
    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return to_json(data)


api = NinjaAPI(
    title="Crabfleet",
    version=version("crabfleet"),
    description='Times are Unix milliseconds. An error is `{"error": "<what went wrong>"}`.',
    urls_namespace="api",
    auth=[Cookie(), PersonalToken()],
    parser=StrictParser(),
    renderer=CompactRenderer(),
    docs_url=None,  # Its page loads scripts from other sites.
)
api.add_router("", sign_in_router)
api.add_router("", state_router)
api.add_router("", overview_router)
api.add_router("/github", sources_router)
api.add_router("/cards", cards_router)
api.add_router("/interactive-sessions", sessions_router)
api.add_router("/interactive-sessions", workspace_api.router)
api.add_router("/search", workspace_api.search_router)
api.add_router("/shared-sessions", link_router)


@api.exception_handler(Refusal)
def refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return error_response(str(refusal), refusal.status)


@api.exception_handler(HttpError)
def refuse_body(request: HttpRequest, error: HttpError) -> HttpResponse:
    """Ninja wraps whatever went wrong while the body was read."""
    if isinstance(error.__cause__, Refusal):
        return error_response(str(error.__cause__), error.__cause__.status)
    return error_response(str(error), error.status_code)


@api.exception_handler(RequestDataTooBig)
def refuse_size(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20
    return error_response(f"the request is larger than the limit of {limit} MiB", 413)


@api.exception_handler(ValidationError)
def refuse_fields(request: HttpRequest, error: ValidationError) -> HttpResponse:
    first = error.errors[0]
    if first["type"] == "missing" and first["loc"][0] == "body":
        return error_response("invalid json: the body is missing", 400)
    field = (
        first["loc"][2] if first["loc"][0] == "body" and len(first["loc"]) > 2 else first["loc"][-1]
    )
    return error_response(f"{field}: {first['msg'].lower()}", 400)
