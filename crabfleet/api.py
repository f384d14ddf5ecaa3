from importlib.metadata import version
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation
from ninja.renderers import JSONRenderer
from pydantic_core import to_json

from admin_policy import api as sign_in_api
from admin_policy import programs_api
from admin_policy.errors import Refusal
from admin_policy.intake import body_too_large
from admin_policy.json_api import Cookie, PersonalToken, StrictParser
from admin_policy.middleware import error_response, refusal_response
from admin_policy.models import Scope
from admin_policy.signin.programs import DeviceToken, ServiceToken, SshGateway
from cards import api as cards_api
from cards import source_api
from cards.workflows import api as workflows_api
from crabfleet import native_api, overview_api, state_api
from relays.desktops import api as desktops_api
from sessions import api as sessions_api
from sessions import workspace_api
from sessions.agent_tokens import AgentToken
from sessions.runtimes.actions import api as actions_api
from sessions.services import openclaw_api, provision_api

SESSIONS = "/interactive-sessions"
FOR_AGENTS = [("", state_api.reading_router), (SESSIONS, sessions_api.common_router)]
# `/cleanup` comes before the routes that would take it for a session's id.
FOR_PEOPLE = [
    ("", state_api.router),
    *FOR_AGENTS,
    ("", overview_api.router),
    ("/github", source_api.router),
    ("/cards", cards_api.router),
    ("/workflows", workflows_api.router),
    (SESSIONS, sessions_api.router),
    (SESSIONS, workspace_api.router),
    ("/search", workspace_api.search_router),
]


class Api(NinjaAPI):
    _schema: OpenAPISchema | None = None

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        """It takes half a second to write, and never changes."""
        self._schema = self._schema or super().get_openapi_schema(**options)
        return self._schema

    def get_openapi_operation_id(self, operation: Operation) -> str:
        """A route is served under several prefixes, each with its own tag."""
        return "_".join([*(operation.tags or []), operation.view_func.__name__]).replace(" ", "_")


class CompactRenderer(JSONRenderer):
    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return to_json(data)


api = Api(
    title="Crabfleet",
    version=version("crabfleet"),
    description='Times are Unix milliseconds. An error is `{"error": "<what went wrong>"}`.',
    urls_namespace="api",
    auth=[Cookie(), PersonalToken()],
    parser=StrictParser(),
    renderer=CompactRenderer(),
    docs_url=None,  # Its page loads scripts from other sites.
)
api.add_router("", sign_in_api.router)
api.add_router("/shared-sessions", sessions_api.link_router)
for prefix, router in FOR_PEOPLE:
    api.add_router(prefix, router)
    api.add_router(f"/ssh{prefix}", router, auth=SshGateway(), tags=["ssh"], url_name_prefix="ssh")
for prefix, router in [*FOR_AGENTS, (SESSIONS, sessions_api.agent_router)]:
    api.add_router(
        f"/agent{prefix}", router, auth=AgentToken(), tags=["agent"], url_name_prefix="agent"
    )
api.add_router("/ssh", programs_api.ssh_router)
api.add_router(f"/agent{SESSIONS}", actions_api.runner_router)
api.add_router("/openclaw/action-sessions", actions_api.service_router)
api.add_router(
    "/openclaw", openclaw_api.router, auth=ServiceToken("OPENCLAW_TOKEN", "MULTICODEX_TOKEN")
)
api.add_router("/provision/interactive", provision_api.router, auth=ServiceToken("PROVISION_TOKEN"))
api.add_router("/native/v1/auth", programs_api.device_router)
api.add_router("/native/v1", native_api.router, auth=DeviceToken(Scope.READ))
api.add_router("/desktop-hosts", desktops_api.router)
api.add_router("/connector/v1", desktops_api.connector_router, auth=DeviceToken(Scope.PUBLISH))


@api.exception_handler(Refusal)
def refuse(request: HttpRequest, refusal: Refusal) -> HttpResponse:
    return refusal_response(request, refusal)


@api.exception_handler(HttpError)
def refuse_body(request: HttpRequest, error: HttpError) -> HttpResponse:
    """Ninja wraps whatever went wrong while the body was read."""
    if isinstance(error.__cause__, Refusal):
        return refusal_response(request, error.__cause__)
    return error_response(str(error), error.status_code)


@api.exception_handler(RequestDataTooBig)
def refuse_size(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return refusal_response(request, body_too_large())


@api.exception_handler(ValidationError)
def refuse_fields(request: HttpRequest, error: ValidationError) -> HttpResponse:
    first = error.errors[0]
    if first["type"] == "missing" and first["loc"][0] == "body":
        return error_response("invalid json: the body is missing", 400)
    field = (
        first["loc"][2] if first["loc"][0] == "body" and len(first["loc"]) > 2 else first["loc"][-1]
    )
    return error_response(f"{field}: {first['msg'].lower()}", 400)
