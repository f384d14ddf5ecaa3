"""What every request has to pass before a view sees it."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.multipartparser import MultiPartParserError

from admin_policy.errors import BadInput, Refusal, TooLarge
from admin_policy.inputs import require_text
from admin_policy.middleware import Handler, refusal_response
from admin_policy.models import User
from admin_policy.signin.requests import has_own_credential
from admin_policy.signin.throttling import count_request

DEVICE_FLOW = "/api/native/v1/auth/"


def text_only(get_response: Handler) -> Handler:
    """Comes before sign-in, which looks a cookie up."""
    return _checking(require_readable, get_response)


def within_limits(get_response: Handler) -> Handler:
    """Comes after sign-in, and before the CSRF check has read a form."""

    def check(request: HttpRequest) -> None:
        # Programs are counted when their routes have found out who they are.
        if not has_own_credential(request) or request.path_info.startswith(DEVICE_FLOW):
            count_request(request, request.user if isinstance(request.user, User) else None)
        if not request.path_info.startswith(("/api/", "/internal/")):  # Their bodies are no forms.
            _require_fields(lambda: request.POST)

    return _checking(check, get_response)


def require_readable(request: HttpRequest) -> None:
    require_text(request.path_info, "the address")
    require_text(request.COOKIES.get(settings.SESSION_COOKIE_NAME, ""), "the sign-in cookie")
    _require_fields(lambda: request.GET)


def body_too_large() -> TooLarge:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20
    return TooLarge(f"the request is larger than the limit of {limit} MiB")


def _require_fields(read: Callable[[], QueryDict]) -> None:
    try:
        fields = read()
    except RequestDataTooBig:
        raise body_too_large() from None
    except (TooManyFieldsSent, TooManyFilesSent):
        raise BadInput(
            f"a request holds at most {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields "
            f"and {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files"
        ) from None
    except MultiPartParserError as error:
        raise BadInput(f"the form cannot be read: {error}") from None
    for name, values in fields.lists():
        require_text(name, "a field's name")
        require_text("".join(values), name)


def _checking(check: Callable[[HttpRequest], None], get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        try:
            check(request)
        except Refusal as refusal:
            return refusal_response(request, refusal)
        return get_response(request)

    return middleware
