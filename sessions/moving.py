"""Moving a workspace to another machine. Its branch and its saved work go; its files stay."""

import time

from django.db import transaction

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput
from admin_policy.models import User
from sessions import placement
from sessions.actions import log_event
from sessions.endings import end_session
from sessions.models import Session, Workspace
from sessions.wire.job import Outcome
from sessions.wire.reports import Limit, Result


def move(workspace: Workspace, *, actor: User | None) -> None:
    """The caller holds a transaction. Its session is given up, and can then push nothing."""
    left = workspace.machine
    workspace.machine, workspace.thread_id = None, ""
    workspace.moves += 1
    workspace.save(update_fields=["machine", "thread_id", "moves"])
    if session := workspace.sessions.unfinished().with_related().first():
        reason = f"It was given up, since {left} is unreachable. Its saved work goes on elsewhere."
        session.abandoned = True
        log_event(session, "moved", actor=actor)
        # As with a provider's limit that has just lifted, a card carries on by itself.
        lifted = Limit(reason=reason, resets_at=time.time())
        end_session(session, Result(outcome=Outcome("failed", reason)), lifted)


@transaction.atomic
def give_up(session: Session, *, actor: User) -> None:
    workspace = Workspace.objects.get(pk=session.workspace_id)
    if not (workspace.machine and workspace.machine.is_lost):
        raise BadInput("only work on an unreachable machine can be moved")
    if placement.machine_with(workspace.repo):
        raise BadInput(
            f"{workspace.repo} is a path on {workspace.machine}, so it can run only there"
        )
    record_audit("session.moved", actor=actor, target=session, detail=str(workspace.machine))
    move(workspace, actor=actor)


def leave_if_drained(workspace: Workspace) -> None:
    """Before its next session is made. Work that could not be saved keeps it where it is."""
    if not (workspace.machine and workspace.machine.is_draining):
        return
    last = workspace.sessions.exclude(started_at=None).order_by("pk").last()
    is_saved = last is None or (hasattr(last, "saved_work") and not last.saved_work.note)
    if is_saved and placement.roomiest(workspace.repo):
        move(workspace, actor=None)
