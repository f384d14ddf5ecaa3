"""How programs get in: the device flow, and the SSH gateway's question about a key."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from ninja import Status
from pydantic import Field

from admin_policy import devices, ssh_keys, tokens
from admin_policy.errors import BadInput, TooLarge
from admin_policy.inputs import clean_line
from admin_policy.json_api import ErrorOut, OkOut, Shape, Time, api_router
from admin_policy.models import Scope
from admin_policy.schemas import UserOut
from admin_policy.signin.programs import DeviceToken, ServiceToken, owner_of_key
from admin_policy.signin.requests import absolute_url, client_address
from admin_policy.text import one_line

MAX_BODY = 1024

device_router = api_router("native")
ssh_router = api_router("ssh")


class DeviceIn(Shape):
    client_name: str | None = None
    scope: str | None = None


class DeviceOut(Shape):
    device_code: str
    verification_uri: str
    expires_at: Time
    interval_seconds: int = devices.POLL_SECONDS


class DeviceCodeIn(Shape):
    device_code: str = ""


class PendingOut(Shape):
    status: str = "pending"


class AccessTokenOut(Shape):
    access_token: str
    token_type: str = "Bearer"
    expires_at: Time
    user: UserOut


class SshKeyIn(Shape):
    fingerprint: str | None = None
    public_key: str | None = None
    label: str | None = None
    remote_ip: str | None = None
    create_link: bool = False


class SshKeyOut(Shape):
    authorized: bool
    user: UserOut | None = Field(default=None, exclude_if=lambda user: user is None)
    link_url: str | None = Field(default=None, exclude_if=lambda url: url is None)
    expires_at: Time | None = Field(default=None, exclude_if=lambda time: time is None)


def _small_json(request: HttpRequest) -> bool:
    """Anyone may call these, so they take little, and nothing that a plain form could send."""
    if request.content_type != "application/json":
        raise BadInput("Content-Type must be application/json")
    if len(request.body) > MAX_BODY:
        raise TooLarge(f"the request is larger than the limit of {MAX_BODY} bytes")
    return True


@device_router.post("/device", auth=_small_json, response={201: DeviceOut})
def begin_device_sign_in(request: HttpRequest, body: DeviceIn) -> Status[DeviceOut]:
    """`scope` is `fleet:read` (the default), `fleet:write` or `desktop:publish`."""
    sign_in, code, link = devices.begin(body.client_name, body.scope, client_address(request))
    uri = absolute_url(request, reverse("link_device", args=[link]))
    return Status(
        201, DeviceOut(device_code=code, verification_uri=uri, expires_at=sign_in.expires_at)
    )


@device_router.post(
    "/token", auth=_small_json, response={200: AccessTokenOut, 202: PendingOut, 429: ErrorOut}
)
def collect_token(
    request: HttpRequest, response: HttpResponse, body: DeviceCodeIn
) -> Status[Shape]:
    code = clean_line(body.device_code, "deviceCode", 200, required=True)
    response["Retry-After"] = devices.POLL_SECONDS
    try:
        collected = devices.collect(code)
    except devices.SlowDown as refusal:
        return Status(429, ErrorOut(error=str(refusal)))
    if collected is None:
        return Status(202, PendingOut())
    del response["Retry-After"]
    token, secret = collected
    assert token.expires_at
    user = UserOut.of(token.owner)
    return Status(200, AccessTokenOut(access_token=secret, expires_at=token.expires_at, user=user))


@device_router.delete("/token", auth=DeviceToken(*Scope), response=OkOut)
def revoke_own_token(request: Any) -> OkOut:
    tokens.revoke_token(request.auth.pk, actor=request.user)
    return OkOut()


@ssh_router.post("/auth", auth=ServiceToken("SSH_GATEWAY_TOKEN"), response=SshKeyOut)
def check_ssh_key(request: HttpRequest, body: SshKeyIn) -> SshKeyOut:
    """Send `createLink` only once the client has signed with the key."""
    fingerprint = clean_line(body.fingerprint, "fingerprint", 120, required=True)
    ssh_keys.require_match(
        fingerprint, clean_line(body.public_key, "publicKey", 4000, required=True)
    )
    if not body.create_link:
        user = owner_of_key(fingerprint, request)
        return SshKeyOut(authorized=bool(user), user=UserOut.of(user) if user else None)
    address = one_line(body.remote_ip or client_address(request), 120)
    code, expires_at = ssh_keys.open_link(fingerprint, one_line(body.label or "", 200), address)
    url = absolute_url(request, reverse("link_ssh_key", args=[code]))
    return SshKeyOut(authorized=False, link_url=url, expires_at=expires_at)
