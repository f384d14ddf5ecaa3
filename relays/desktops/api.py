"""Desktop hosts, for a publisher with a person's sign-in and for one with a connector's token."""

from typing import Any

from pydantic import Field

from admin_policy import tokens
from admin_policy.errors import BadInput
from admin_policy.json_api import OkOut, Shape, Time, api_router
from admin_policy.schemas import UserOut
from admin_policy.signin.requests import SignedInRequest
from relays.desktops import hosts
from relays.desktops.hosts import TOKEN_HEADER, clean_opaque
from relays.desktops.schemas import HostIn, HostOut

MODE_HEADER = "X-Crabfleet-Ownership-Mode"
PUBLICATION_HEADER = "X-Crabfleet-Publication-ID"
TOKEN_MODE = "token-v1"

router = api_router("desktops")
connector_router = api_router("connector")


class RegistrationOut(Shape):
    host: HostOut
    ownership_token: str = Field(default="", exclude_if=lambda token: not token)


class RecoveryIn(Shape):
    publication_id: str = Field(alias="publicationID")


class RecoveryOut(Shape):
    ownership_token: str | None


class ConnectorSessionOut(Shape):
    user: UserOut


class RenewalOut(Shape):
    expires_at: Time


@router.put("/{key}", response=RegistrationOut)
def register_host(request: SignedInRequest, key: str, body: HostIn) -> RegistrationOut:
    """To use the relay, send `X-Crabfleet-Ownership-Mode: token-v1` and a publication id."""
    mode = request.headers.get(MODE_HEADER, "")
    if mode == TOKEN_MODE:
        return publish_host(request, key, body)
    if mode or body.relay_only:
        raise BadInput(f"{MODE_HEADER} must be {TOKEN_MODE}")
    host, _ = hosts.register(key, body, "", actor=request.user)
    return RegistrationOut(host=HostOut.of(host))


@router.post("/{key}", response=RecoveryOut)
def recover_token(
    request: SignedInRequest, key: str, body: RecoveryIn, recover: str = ""
) -> RecoveryOut:
    """With `?recover=1`. The token is null unless that publication is the current one."""
    if recover != "1":
        raise BadInput("recover must be 1")
    publication = clean_opaque(body.publication_id, "publicationID")
    return RecoveryOut(ownership_token=hosts.recover(key, publication, actor=request.user))


@router.delete("/{key}", response=OkOut)
def unregister_host(request: SignedInRequest, key: str) -> OkOut:
    """Send `X-Crabfleet-Ownership-Token` if the host has one."""
    if TOKEN_HEADER in request.headers:
        return withdraw_host(request, key)
    hosts.unregister(key, "", actor=request.user)
    return OkOut()


@connector_router.get("/session", response=ConnectorSessionOut)
def get_connector_session(request: SignedInRequest) -> ConnectorSessionOut:
    return ConnectorSessionOut(user=UserOut.of(request.user))


@connector_router.post("/auth/renew", response=RenewalOut)
def renew_connector_token(request: Any) -> RenewalOut:
    tokens.renew(request.auth)
    return RenewalOut(expires_at=request.auth.expires_at)


@connector_router.put("/desktop-hosts/{key}", response=RegistrationOut)
def publish_host(request: SignedInRequest, key: str, body: HostIn) -> RegistrationOut:
    """Needs `X-Crabfleet-Publication-ID`."""
    host, token = hosts.register(
        key, body, _header(request, PUBLICATION_HEADER), actor=request.user
    )
    return RegistrationOut(host=HostOut.of(host), ownership_token=token)


@connector_router.post("/desktop-hosts/{key}/recover", response=RecoveryOut)
def recover_publication(request: SignedInRequest, key: str) -> RecoveryOut:
    """Needs `X-Crabfleet-Publication-ID`."""
    publication = _header(request, PUBLICATION_HEADER)
    return RecoveryOut(ownership_token=hosts.recover(key, publication, actor=request.user))


@connector_router.delete("/desktop-hosts/{key}", response=OkOut)
def withdraw_host(request: SignedInRequest, key: str) -> OkOut:
    """Needs `X-Crabfleet-Ownership-Token`."""
    hosts.unregister(key, _header(request, TOKEN_HEADER), actor=request.user)
    return OkOut()


def _header(request: SignedInRequest, name: str) -> str:
    return clean_opaque(request.headers.get(name), name)
