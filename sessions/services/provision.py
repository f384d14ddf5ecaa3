"""The provision hook: a sandbox for another service, known by that service's own id."""

from django.conf import settings

from admin_policy.encryption import seal
from admin_policy.errors import BadInput, Forbidden, NotFound
from admin_policy.inputs import clean_choice, clean_line
from admin_policy.models import Provider, Role, User
from admin_policy.repos import access_repo
from sessions.creating import SessionRequest, open_session
from sessions.models import Runtime, ServiceRequest, Session
from sessions.services.requests import once

SERVICE = "provision"


class ProvisionIn(SessionRequest):
    id: str | None = None
    owner: str | None = None
    created_by: str | None = None
    github_token: str | None = None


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
