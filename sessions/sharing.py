"""Letting other people see and steer a session: grants, leases of control, and links."""

import secrets
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from admin_policy import feed
from admin_policy.allowlist import person_removed
from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Conflict, Forbidden, NotFound
from admin_policy.inputs import clean_choice
from admin_policy.models import User
from admin_policy.people import find_person
from admin_policy.tokens import digest_of
from sessions.access import Access, access_level
from sessions.actions import log_event
from sessions.models import Grant, Session, Status

LEASE = timedelta(minutes=30)
SHORTEST_GRANT, DEFAULT_GRANT, LONGEST_GRANT = 300, 86_400, 2_592_000
NO_REQUEST = {"control_requested_by": None, "control_requested_at": None}
NO_LEASE = {"controller": None, "control_granted_at": None, "control_expires_at": None}


def _change(
    session: Session, action: str, message: str, *, actor: User, detail: object = "", **fields: Any
) -> None:
    """Write, log, audit and announce. Open terminals check their rights again when they hear."""
    log_event(session, message, actor=actor)  # First, so that those who lose access hear too.
    for name, value in fields.items():
        setattr(session, name, value)
    session.save(update_fields=list(fields))
    record_audit(action, actor=actor, target=session, detail=str(detail))


@transaction.atomic
def grant_access(
    session: Session, *, actor: User, principal: str | None, role: str | None, seconds: int | None
) -> None:
    role = clean_choice(role, "role", Grant.Role.values, Grant.Role.VIEWER)
    seconds = DEFAULT_GRANT if seconds is None else seconds
    if not SHORTEST_GRANT <= seconds <= LONGEST_GRANT:
        raise BadInput(f"expiresInSeconds must be from {SHORTEST_GRANT} to {LONGEST_GRANT}")
    person = find_person(principal)
    if person in (actor, session.owner):
        raise BadInput(f"{person} already has full access to this session")
    if session.status == Status.STOPPING:
        raise Forbidden("the session is stopping")
    terms = {
        "role": role,
        "created_by": actor,
        "expires_at": timezone.now() + timedelta(seconds=seconds),
    }
    session.grants.update_or_create(user=person, defaults=terms)
    message = f"{role} access granted"  # Guests read the events; names go in the audit log.
    # Making someone a viewer takes the keyboard from them, however they came by it.
    lease = NO_LEASE if session.controller_id == person.pk else {}
    request = (
        NO_REQUEST
        if role == Grant.Role.CONTROLLER and session.control_requested_by == person
        else {}
    )
    _change(
        session, "grant.set", message, actor=actor, detail=f"{person} {role}", **lease, **request
    )


@transaction.atomic
def revoke_grant(session: Session, subject: str, *, actor: User) -> None:
    grant = session.grants.select_related("user").filter(user__subject=subject).first()
    if grant is None:
        raise NotFound("grant not found")
    person = grant.user
    Session.objects.filter(pk=session.pk, controller=person).update(**NO_LEASE)
    Session.objects.filter(pk=session.pk, control_requested_by=person).update(**NO_REQUEST)
    _change(session, "grant.revoked", "access revoked", actor=actor, detail=person)
    grant.delete()


@transaction.atomic
def share_link(session: Session, *, actor: User) -> str:
    """Returns the new link's token, this once. Any earlier link stops working."""
    token = secrets.token_hex(32)
    message = "share link rotated" if session.share_digest else "share link created"
    link = {"share_digest": digest_of(token), "share_preview": token[:8]}
    _change(session, "link.created", message, actor=actor, **link)
    return token


@transaction.atomic
def disable_share(session: Session, *, actor: User) -> None:
    cleared = {"share_digest": "", "share_preview": "", **NO_REQUEST, **NO_LEASE}
    _change(session, "link.disabled", "share link disabled", actor=actor, **cleared)


@transaction.atomic
def request_control(session: Session, *, actor: User) -> None:
    if not session.is_active:
        raise BadInput(f"session is {session.status}")
    if access_level(actor, session) < Access.CONTROL and session.control_requested_by != actor:
        request = {"control_requested_by": actor, "control_requested_at": timezone.now()}
        _change(session, "control.requested", "control requested", actor=actor, **request)


@transaction.atomic
def approve_control(session: Session, *, actor: User, requester: str = "") -> None:
    """`requester` is the subject that the approver saw, since a later request replaces it."""
    person = (
        Session.objects.select_for_update()
        .only("control_requested_by")
        .get(pk=session.pk)
        .control_requested_by
    )
    if person is None:
        raise BadInput("nobody has asked for control")
    if person != session.control_requested_by or requester not in ("", person.subject):
        raise Conflict(f"the request is now from {person}; look again")
    if not (person.is_active and Session.objects.visible_to(person).filter(pk=session.pk).exists()):
        raise BadInput(f"{person} no longer has access to this session")
    now = timezone.now()
    lease = {"controller": person, "control_granted_at": now, "control_expires_at": now + LEASE}
    message = f"control granted to {person} for 30 minutes"
    _change(session, "control.approved", message, actor=actor, detail=person, **lease, **NO_REQUEST)


@transaction.atomic
def deny_control(session: Session, *, actor: User) -> None:
    if person := session.control_requested_by:
        message = f"control denied to {person}"
        _change(session, "control.denied", message, actor=actor, detail=person, **NO_REQUEST)


@transaction.atomic
def revoke_control(session: Session, *, actor: User) -> None:
    if person := session.controller:
        message = f"control revoked from {person}"
        _change(session, "control.revoked", message, actor=actor, detail=person, **NO_LEASE)


@transaction.atomic
def set_multiplayer(session: Session, *, actor: User, on: bool) -> None:
    if session.owner != actor:
        raise Forbidden("only the session's owner can change multiplayer mode")
    state = "enabled" if on else "disabled"
    _change(session, f"multiplayer.{state}", f"multiplayer {state}", actor=actor, multiplayer=on)


@receiver(person_removed)
def end_sharing(user: User, **kwargs: Any) -> None:
    """None of it comes back if they are allowed in again."""
    Grant.objects.filter(user=user).delete()
    Session.objects.filter(controller=user).update(**NO_LEASE)
    Session.objects.filter(control_requested_by=user).update(**NO_REQUEST)
    Session.objects.filter(owner=user).exclude(share_digest="").update(
        share_digest="", share_preview=""
    )
    feed.announce(feed.ACCESS)
