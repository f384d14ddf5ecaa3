"""Who is asking: for pages, the API and sockets alike."""

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.hashers import make_password
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import Forbidden, Unauthorized
from admin_policy.inputs import NOT_TEXT
from admin_policy.models import Role, User
from admin_policy.models.users import BOOTSTRAP_SUBJECT

DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class SignedInRequest(HttpRequest):
    """What a view gets once `login_required`, or the API's authentication, has let it through."""

    user: User


def sign_in_with_token(request: HttpRequest, token: str) -> User:
    expected = settings.DATA_DIR.bootstrap_token()
    if NOT_TEXT.search(token) or not constant_time_compare(token.strip(), expected):
        raise Unauthorized("invalid token")
    user, _ = User.objects.get_or_create(
        subject=BOOTSTRAP_SUBJECT,
        defaults={"login": "bootstrap", "role": Role.OWNER, "password": make_password(None)},
    )
    auth.login(request, user)
    record_audit("user.signed_in", actor=user, detail="bootstrap token")
    return user


def sign_out(request: HttpRequest) -> None:
    user_id = request.user.pk
    auth.logout(request)
    if user_id:
        feed.announce(feed.ACCESS, to=user_id)


def identify(request: HttpRequest) -> User:
    user = auth.get_user(request)
    if not isinstance(user, User):
        raise Unauthorized("unauthorized")
    return user


def require_own_origin(request: HttpRequest) -> None:
    """Refuse what another site's page sends with our cookie. Programs send neither header."""
    origin = request.headers.get("Origin")
    fetch_site = request.headers.get("Sec-Fetch-Site", "same-origin")
    ours = [f"{request.scheme}://{request.get_host()}", settings.CANONICAL_URL]
    if fetch_site != "same-origin" or (
        origin and _site(origin) not in map(_site, filter(None, ours))
    ):
        raise Forbidden("requests from other sites are not allowed")


def _site(url: str) -> tuple[str, str]:
    scheme, _, rest = url.lower().partition("://")
    return scheme, rest.partition("/")[0].removesuffix(DEFAULT_PORTS.get(scheme, ""))
