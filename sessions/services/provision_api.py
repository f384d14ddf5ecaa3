"""The provision hook's routes."""

from datetime import timedelta
from typing import Self

from django.http import HttpRequest
from django.urls import reverse

from admin_policy.errors import BadInput, Conflict, Forbidden
from admin_policy.inputs import clean_line
from admin_policy.json_api import Shape, Time, api_router
from admin_policy.models import Provider
from admin_policy.signin.requests import socket_url
from sessions.actions import stop_session
from sessions.creating import wait_for_start
from sessions.models import Session, Status
from sessions.services.provision import ProvisionIn, access_provisioned, provision

START_SECONDS = 60

router = api_router("provision hook")


class ProvisionOut(Shape):
    status: str
    lease_id: str | None = None
    attach_url: str | None = None
    vnc_url: None = None
    expires_at: Time | None = None
    message: str

    @classmethod
    def of(cls, request: HttpRequest, own_id: str, session: Session) -> Self:
        session.refresh_from_db()
        lifetime = timedelta(seconds=session.lifetime_seconds or 0)
        has_pty = session.is_active and session.owner.provider == Provider.SERVICE
        path = reverse("provision_socket", args=[own_id])
        return cls(
            status=Status.READY if session.is_live else session.status,
            lease_id=f"sandbox:{session}",
            attach_url=socket_url(request, path) if has_pty else None,
            expires_at=session.expires_at or (session.created_at + lifetime if lifetime else None),
            message=session.problem or session.last_event,
        )


@router.post("", response=ProvisionOut)
def provision_sandbox(request: HttpRequest, body: ProvisionIn) -> ProvisionOut:
    """A request that cannot be met is answered with 200, and the status `failed`."""
    try:
        own_id = clean_line(body.id, "id", 120, required=True)
        session = provision(own_id, body)
    except (BadInput, Conflict, Forbidden) as refusal:
        return ProvisionOut(status=Status.FAILED, message=str(refusal))
    wait_for_start(session, START_SECONDS)
    return ProvisionOut.of(request, own_id, session)


@router.post("/{path:own_id}/stop", response=ProvisionOut)
def stop_sandbox(request: HttpRequest, own_id: str) -> ProvisionOut:
    stop_session(session := access_provisioned(own_id), actor=None)
    stopped = ProvisionOut.of(request, own_id, session)
    return stopped.model_copy(update={"status": Status.STOPPED}) if session.is_finished else stopped
