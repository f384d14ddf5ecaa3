"""What a native app reads with its `fleet:read` token."""

from admin_policy.json_api import Shape, api_router
from admin_policy.schemas import PublicDeploymentOut, UserOut
from admin_policy.signin.requests import SignedInRequest
from crabfleet import state_api
from crabfleet.state import FleetEnvelope
from sessions.runtimes.adapter.connections import NativeVncGrant, native_vnc_grant

router = api_router("native")


class NativeSessionOut(Shape):
    user: UserOut
    deployment: PublicDeploymentOut


class GrantEnvelope(Shape):
    grant: NativeVncGrant


@router.get("/session", response=NativeSessionOut)
def get_native_session(request: SignedInRequest) -> NativeSessionOut:
    return NativeSessionOut(
        user=UserOut.of(request.user), deployment=PublicDeploymentOut.of(request)
    )


@router.get("/fleet", response=FleetEnvelope)
def get_native_fleet(request: SignedInRequest) -> FleetEnvelope:
    return state_api.get_fleet(request)


@router.post("/sessions/{key}/native-vnc", response=GrantEnvelope)
def grant_native_vnc(request: SignedInRequest, key: str) -> GrantEnvelope:
    return GrantEnvelope(grant=native_vnc_grant(key, actor=request.user))
