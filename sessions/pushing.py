"""Pushing a session's saved work to its branch upstream."""

from django.db import transaction

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Conflict, Unavailable
from admin_policy.git import Remote
from admin_policy.models import Role, User
from admin_policy.repos import github_token, require_enabled
from sessions import copies
from sessions.actions import log_event
from sessions.models import SavedWork, Session
from sessions.wire.calls import Push


def push_work(work: SavedWork, *, actor: User | None, remote: Remote | None = None) -> None:
    """Push exactly this commit to its branch upstream. Waits for git: hold no transaction."""
    session = work.session
    workspace = session.workspace
    require_enabled(workspace.repo)
    if session.abandoned:
        raise Conflict("its branch has moved on without it")
    push = Push(
        remote=remote or workspace.repo.remote(),
        keeps_name=bool(workspace.start_ref),
        commit=work.head_commit,
        branch=workspace.branch,
        last_pushed=workspace.pushed_commit,
    )
    try:
        workspace.branch = copies.call_about([work], push)
    except Unavailable as error:
        raise Unavailable(f"could not push to {workspace.repo}: {error}") from error
    with transaction.atomic():
        workspace.pushed_commit = work.head_commit
        workspace.save(update_fields=["branch", "pushed_commit"])
        log_event(session, f"pushed {workspace.branch} at {work}", actor=actor)
        record_audit(
            "branch.pushed", actor=actor, target=session, detail=f"{workspace.repo} {work}"
        )


def push_session(session: Session, *, actor: User) -> None:
    work = SavedWork.objects.filter(session=session, file_count__gt=0).first()
    if work is None:
        raise BadInput("there is no saved work to push; a session saves its work when it stops")
    actor.require_role(Role.MAINTAINER)
    repo = session.workspace.repo
    if session.workspace.start_ref:
        raise BadInput("this session worked on a pull request; approve its card to push")
    token = github_token(repo, actor)[0]
    push_work(work, actor=actor, remote=Remote(repo.clone_url, token) if token else None)
