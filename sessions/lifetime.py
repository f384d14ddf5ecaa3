"""Making a session last longer, and going on with one that has ended."""

from django.db import transaction
from django.db.models import F

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Conflict, Forbidden
from admin_policy.models import Role, User
from admin_policy.repos import require_enabled
from sessions import catalogue, moving
from sessions.actions import launch, log_event, sync_on_commit
from sessions.errands import require_sandbox
from sessions.models import LIVE, Session, Workspace

INHERITED = ("owner", "workspace", "runtime", "profile", "agent", "model", "purpose", "summary")
INHERITED_RIGHTS = ("patron", "created_by", "sealed_github_token")


@transaction.atomic
def extend(session: Session, *, actor: User) -> None:
    """Its lifetime and its idle time both start again."""
    require_sandbox(session)
    live = Session.objects.filter(pk=session.pk, status__in=LIVE)
    if not live.update(extensions=F("extensions") + 1, expiring=False):
        raise BadInput(f"session is {session.status}")
    log_event(session, "session extended", actor=actor)
    record_audit("session.extended", actor=actor, target=session)
    sync_on_commit(session)


@transaction.atomic
def resume(session: Session, *, actor: User) -> Session:
    """A new session with the old one's files and conversation, and none of its guests."""
    actor.require_role(Role.MAINTAINER)
    if actor != session.owner:
        raise Forbidden("only its owner can resume a session")
    if not session.is_sandboxed:
        raise BadInput("only a session in the built-in sandbox can be resumed")
    if not session.command:
        raise BadInput("this session was a card's; continue the card, or send it a follow-up")
    require_enabled(session.workspace.repo)
    if running := session.workspace.sessions.unfinished().first():
        raise Conflict(f"its files are in use by {running}")
    if Workspace.objects.select_for_update().get(pk=session.workspace_id).removal:
        raise BadInput("its files were past their date, and were removed; upstream has its work")
    moving.leave_if_drained(session.workspace)
    agent = catalogue.agents().get(session.agent) if session.runs_agent else None
    ran, thread_id = session.started_at is not None, session.workspace.thread_id
    command = agent.resume_command(thread_id) if agent and ran else session.command
    if agent and session.moves != session.workspace.moves:  # Its conversation stayed behind.
        command = agent.command
    successor = Session(
        **{name: getattr(session, name) for name in (*INHERITED, *INHERITED_RIGHTS)},
        command=command,
        prompt="" if ran else session.prompt,
        parent=session,
        root=session.root or session,
    )
    successor.save()
    successor.commit_message = f"Save the work of {successor}"
    Session.objects.filter(pk=session.pk).update(dismissed=True)
    log_event(session, f"resumed as {successor}", actor=actor)
    return launch(successor, actor=actor)
