"""The credentials that programs bring: a service's token, an SSH key's name, a device's token."""

from django.conf import settings
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare
from ninja.security import HttpBearer

from admin_policy import ssh_keys
from admin_policy.errors import BadInput, Forbidden, Refusal, Unauthorized, Unavailable
from admin_policy.models import ApiToken, Scope, User
from admin_policy.signin import proxy
from admin_policy.signin.identity import NotSignedIn, presented_token, welcomed
from admin_policy.signin.requests import bearer_of
from admin_policy.signin.throttling import count_request

FINGERPRINT_HEADER = "X-Crabfleet-SSH-Fingerprint"


def require_service(request: HttpRequest, *setting_names: str) -> None:
    accepted = [token for name in setting_names if (token := getattr(settings, name))]
    if not accepted:
        raise Unavailable("this deployment has not set that service's token")
    if not any(constant_time_compare(bearer_of(request), token) for token in accepted):
        raise NotSignedIn


def identify_by_ssh_key(request: HttpRequest) -> User:
    """The gateway's word that whoever is connected to it holds this key."""
    require_service(request, "SSH_GATEWAY_TOKEN")
    if not (fingerprint := request.headers.get(FINGERPRINT_HEADER, "").strip()):
        raise BadInput(f"{FINGERPRINT_HEADER} is required")
    if user := owner_of_key(fingerprint, request):
        return user
    raise Unauthorized("this SSH key is not linked")


def owner_of_key(fingerprint: str, request: HttpRequest) -> User | None:
    key = ssh_keys.find_key(fingerprint)
    is_current = key and key.issued_under == welcomed(key.owner, request).get_session_auth_hash()
    return key.owner if key and is_current else None


class ProgramAuth(HttpBearer):
    """Unlike its base, it is also asked when there is no bearer, so that it can say why."""

    def __call__(self, request: HttpRequest) -> object:
        try:
            caller = self.authenticate(request, bearer_of(request))
        except Refusal:
            count_request(request, None)
            raise
        count_request(request, caller)
        return caller


class ServiceToken(ProgramAuth):
    def __init__(self, *setting_names: str) -> None:
        super().__init__()
        self._setting_names = setting_names

    def authenticate(self, request: HttpRequest, token: str) -> bool:
        require_service(request, *self._setting_names)
        return True


class SshGateway(ProgramAuth):
    def authenticate(self, request: HttpRequest, token: str) -> User:
        request.user = user = identify_by_ssh_key(request)
        return user


class DeviceToken(ProgramAuth):
    """`request.auth` is the token."""

    def __init__(self, *scopes: Scope) -> None:
        super().__init__()
        self._scopes = scopes

    def authenticate(self, request: HttpRequest, token: str) -> ApiToken:
        if not token or proxy.asserted_user(request):
            raise NotSignedIn
        found = presented_token(request)
        if found.scope not in self._scopes:
            raise NotSignedIn
        try:
            request.user = welcomed(found.owner, request)
        except Forbidden:
            raise NotSignedIn from None
        return found
