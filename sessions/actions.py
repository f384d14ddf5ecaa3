"""Starting, stopping and steering a session, and writing its history."""

from django.db import transaction
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import actor_name, record_audit
from admin_policy.errors import BadInput, Conflict
from admin_policy.inputs import clean_line
from admin_policy.models import Role, User
from admin_policy.text import one_line
from sessions import catalogue, placement
from sessions.models import ACTIVE, LIVE, Backend, Session, Status
from sessions.runtimes.base import runtime_of
from sessions.runtimes.choosing import backend_for, obstacle_to_runtime
from sessions.tasks import nudge

MAX_SUMMARY = 500

# Sent inside the transaction, with `session` and `actor`.
stop_requested = Signal()


def log_event(session: Session, message: str, *, actor: User | None = None) -> None:
    """Add to the session's history, and tell the pages that show it."""
    session.last_event, session.updated_at = one_line(message, 1000), timezone.now()
    session.save(update_fields=["last_event", "updated_at"])
    session.events.create(actor=actor_name(actor), message=session.last_event)
    announce(session, session.key)


def announce(session: Session, topic: str) -> None:
    guests = session.grants.unexpired().values_list("user", flat=True)
    feed.announce_owned(topic, session.owner_id, session.controller_id, *guests)


@transaction.atomic(savepoint=False)
def sync_on_commit(session: Session) -> None:
    """Have its machine's host look at it. If it has no machine yet, find it one."""
    if session.machine is None:
        session.refresh_from_db(fields=["machine", "moves"])
    # A runner's session can be revived long after its machine was lost.
    is_revived = session.backend == Backend.ACTIONS and session.is_live and not session.unreachable
    if session.machine is None or (is_revived and session.machine.is_lost):
        waits_for = placement.place(session)
        if session.is_sandboxed and session.is_active and waits_for != session.problem:
            session.problem = waits_for
            session.save(update_fields=["problem"])
            log_event(session, waits_for or f"placed on {session.machine}")
    if machine := session.machine:
        transaction.on_commit(lambda: nudge(machine, [session.key]), robust=True)


def obstacle_to_start(runtime: str, owner: User, agent: str, *, for_cards: bool) -> str:
    """A shell has no agent. An adapter brings its own, with its own keys."""
    if (obstacle := obstacle_to_runtime(runtime)) or backend_for(runtime) == Backend.ADAPTER:
        return obstacle
    return agent and catalogue.obstacle_to_running(agent, owner, for_cards=for_cards)


def launch(session: Session, *, actor: User | None) -> Session:
    """Save a new session and have its runtime start it. The caller holds a transaction."""
    agent = session.agent if session.runs_agent else ""
    session.backend = backend_for(session.runtime)
    if session.is_sandboxed:
        for_cards = not session.command
        session.problem = obstacle_to_start(
            session.runtime, session.owner, agent, for_cards=for_cards
        )
    if session.is_sandboxed and obstacle_to_runtime(session.runtime):
        session.status = Status.PENDING_ADAPTER
    elif session.problem:
        session.status, session.stopped_at = Status.FAILED, timezone.now()
    session.save()
    log_event(session, "session created", actor=actor)
    detail = f"{session.workspace.repo} {session.created_by}"
    record_audit("session.created", actor=actor, target=session, detail=detail)
    if session.problem:
        log_event(session, session.problem)
    else:
        runtime_of(session).start(session)
    return session


@transaction.atomic
def stop_session(session: Session, *, actor: User | None) -> None:
    """It shows as stopping until its work is saved, or its workspace released."""
    if not Session.objects.filter(pk=session.pk, status__in=ACTIVE).update(status=Status.STOPPING):
        return
    session.status = Status.STOPPING
    log_event(session, "stop requested", actor=actor)
    record_audit("session.stopped", actor=actor, target=session)
    stop_requested.send(Session, session=session, actor=actor)
    runtime_of(session).stop(session, actor)


@transaction.atomic
def emergency_stop(session: Session, *, actor: User) -> None:
    """An owner stops anyone's session, without being able to see into it."""
    actor.require_role(Role.OWNER)
    if not session.is_active:
        raise BadInput(f"it is already {session.status}")
    record_audit("session.emergency_stop", actor=actor, target=session)
    stop_session(session, actor=actor)


@transaction.atomic
def mark_attached(session: Session, *, actor: User | None) -> None:
    if not session.is_active:
        raise BadInput(f"session is {session.status}")
    rows = Session.objects.filter(pk=session.pk)
    rows.update(last_seen_at=timezone.now())
    if rows.filter(status__in=[Status.READY, Status.DETACHED]).update(status=Status.ATTACHED):
        log_event(session, "terminal attached", actor=actor)


@transaction.atomic
def mark_detached(session: Session, close_code: int, *, actor: User) -> None:
    if Session.objects.filter(pk=session.pk, status=Status.ATTACHED).update(status=Status.DETACHED):
        log_event(session, f"PTY detached {close_code}", actor=actor)


@transaction.atomic
def describe_session(
    session: Session, *, actor: User, purpose: str | None, summary: str | None
) -> None:
    purpose = clean_line(purpose, "purpose", MAX_SUMMARY)
    summary = clean_line(summary, "summary", MAX_SUMMARY)
    if not purpose and not summary:
        raise BadInput("purpose or summary is required")
    session.purpose, session.summary = purpose or session.purpose, summary or session.summary
    session.save(update_fields=["purpose", "summary"])
    log_event(session, "summary updated", actor=actor)


def hand_over(session: Session, *, actor: User, message: str = "") -> None:
    """Pass an unattended session from its agent to a person, or back with a message.

    The caller holds a transaction.
    """
    unchanged = Session.objects.filter(pk=session.pk, status__in=LIVE, handovers=session.handovers)
    if not session.is_sandboxed:
        raise BadInput("runtime does not support takeover; its terminal already takes your input")
    if not unchanged.update(handovers=F("handovers") + 1, hand_back_message=message):
        raise Conflict("the session is not running, or has just changed hands")
    session.handovers += 1
    log_event(session, "taken over" if session.is_taken_over else "handed back", actor=actor)
    action = "session.taken_over" if session.is_taken_over else "session.handed_back"
    record_audit(action, actor=actor, target=session)
    sync_on_commit(session)


def dismiss(session: Session, *, actor: User) -> None:
    """Take a failed session out of the inbox."""
    Session.objects.filter(pk=session.pk).update(dismissed=True)
    announce(session, session.key)
