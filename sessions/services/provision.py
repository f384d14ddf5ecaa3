"""The provision hook: a sandbox for another service, known by that service's own id."""

from datetime import timedelta
from typing import Self

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from admin_policy.encryption import seal
from admin_policy.errors import BadInput, Conflict, Forbidden, NotFound
from admin_policy.inputs import clean_choice, clean_line
from admin_policy.json_api import Shape, Time, api_router
from admin_policy.models import Provider, Role, User
from admin_policy.repos import access_repo
from admin_policy.signin.requests import socket_url
from sessions.actions import stop_session
from sessions.creating import SessionRequest, open_session, wait_for_start
from sessions.models import Runtime, ServiceRequest, Session, Status
from sessions.services.requests import once

SERVICE = "provision"
START_SECONDS = 60

router = api_router("provision hook")


class ProvisionIn(SessionRequest):
    id: str | None = None
    owner: str | None = None
    created_by: str | None = None
    github_token: str | None = None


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


def access_provisioned(own_id: str) -> Session:
    records = ServiceRequest.objects.filter(service=SERVICE, session__removed=False)
    record = records.select_related("session").filter(request_id=own_id).first()
    if not (record and record.session):
        raise NotFound("no such sandbox")
    return record.session


def provision(own_id: str, request: ProvisionIn) -> Session:
    """Its owner is only a label. No person's keys or set-up go into it, and no person sees it."""
    label = clean_line(request.owner, "owner", 240, required=True)
    token = clean_line(request.github_token, "githubToken", 4000)
    request.runtime = clean_choice(
        request.runtime, "runtime", [Runtime.CONTAINER], Runtime.CONTAINER
    )
    if Session.pk_for(own_id):
        return _matching_managed_session(own_id, request, label)

    def create() -> Session:
        facts = {"name": "Provision hook", "role": Role.MAINTAINER}
        service, _ = User.objects.get_or_create(
            subject=f"{Provider.SERVICE}:{SERVICE}", defaults=facts
        )
        if not service.is_active:
            raise Forbidden("an owner has suspended the provision hook")
        return open_session(
            request.model_copy(update={"root_session_id": None}),
            owner=service,
            parent=None,
            actor=None,
            created_by=f"{Provider.SERVICE}:{SERVICE} for {label}"[:240],
            lifetime_seconds=settings.PROVISION_SECONDS,
            sealed_github_token=seal(token),
        )

    return once(SERVICE, own_id, request.model_dump(exclude_defaults=True), create)


def _matching_managed_session(key: str, request: ProvisionIn, label: str) -> Session:
    same = {
        "workspace__repo": access_repo(request.repo),
        "runtime": request.runtime,
        "removed": False,
    }
    session = Session.objects.filter(pk=Session.pk_for(key), **same).first()
    if not (session and session.key == key and session.owner.actor == label):
        raise BadInput("ids such as IS-101 are reserved for the matching managed session")
    return session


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
