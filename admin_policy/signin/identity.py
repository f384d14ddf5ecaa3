"""Who is asking. Pages, the API and sockets all come through here, on every request."""

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare

from admin_policy import allowlist, tokens
from admin_policy.datadir import LOCAL_PREFIX
from admin_policy.errors import Forbidden, Unauthorized
from admin_policy.models import ApiToken, Provider, Scope, User
from admin_policy.signin import attempts, proxy
from admin_policy.signin.actions import offers_dev_login
from admin_policy.signin.requests import bearer_of


class NotSignedIn(Unauthorized):
    def __init__(self) -> None:
        super().__init__("unauthorized")


class SignInEnded(Forbidden):
    """The cookie's owner is no longer allowed."""


def identify(request: HttpRequest) -> User:
    """A proxy's word comes first, then a bearer token, then the cookie."""
    if user := _by_local_token(request) or proxy.asserted_user(request) or _by_token(request):
        return welcomed(user, request)

    user = User.objects.filter(pk=request.session.get(auth.SESSION_KEY, 0)).first()
    if user is None:
        raise NotSignedIn
    if not _is_welcome(user, request):
        raise SignInEnded(allowlist.NOT_ALLOWED)
    signed_in_under = request.session.get(auth.HASH_SESSION_KEY, "")
    if not constant_time_compare(signed_in_under, user.get_session_auth_hash()):
        raise NotSignedIn
    return user


def welcomed(user: User, request: HttpRequest) -> User:
    if not _is_welcome(user, request):
        raise Forbidden(allowlist.NOT_ALLOWED)
    return user


def _is_welcome(user: User, request: HttpRequest) -> bool:
    """A way of signing in that is switched off admits nobody, but takes nothing from them."""
    switched_on = {
        Provider.BOOTSTRAP: True,
        Provider.SERVICE: True,
        Provider.GITHUB: bool(settings.GITHUB_CLIENT_ID),
        Provider.PROXY: bool(settings.TRUSTED_PROXY),
        Provider.DEV: user.provider == Provider.DEV and offers_dev_login(request),
    }
    if not (switched_on[user.provider] and allowlist.apply_to(user)):
        return False
    if user.provider == Provider.GITHUB and user.checked_org != settings.GITHUB_ORG.lower():
        raise NotSignedIn  # Until GitHub has been asked about this organisation, which is soon.
    return True


def _by_local_token(request: HttpRequest) -> User | None:
    """Whoever can read the data directory is the owner already."""
    secret = bearer_of(request)
    is_local = secret.startswith(LOCAL_PREFIX) and constant_time_compare(
        secret, settings.DATA_DIR.local_token()
    )
    return User.objects.bootstrap() if is_local else None


def _by_token(request: HttpRequest) -> User | None:
    # A proxy in front may pass on a bearer of its own, which is not for us to judge.
    if not bearer_of(request).startswith(tokens.PREFIX):
        return None
    token, path = presented_token(request), request.path_info
    for_the_cli = path.startswith("/api/") and not path.startswith("/api/tokens")
    if token.scope and not (token.scope == Scope.WRITE and for_the_cli):
        raise Unauthorized(f"a token with the scope {token.scope} cannot be used here")
    return token.owner


def presented_token(request: HttpRequest) -> ApiToken:
    if token := tokens.find_token(bearer_of(request)):
        return token
    # Only failures are limited: one stale script must not shut out its neighbours.
    attempts.require_attempts_left(request, "API token")
    attempts.note_failure(request, "API token")
    raise Unauthorized("invalid token")
