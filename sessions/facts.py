"""What the API says both of a session and of its row in the fleet."""

from typing import Any

from django.urls import reverse

from admin_policy.json_api import Shape, Time
from admin_policy.signin.requests import own_site
from sessions.access import Access
from sessions.models import (
    ActionsWork,
    Backend,
    Session,
    Status,
)
from sessions.runtimes.adapter import connections
from sessions.runtimes.base import runtime_of

NO_WORK = ActionsWork()


class SessionFacts(Shape):
    id: str
    parent_session_id: str | None
    root_session_id: str
    owner: str
    created_by: str
    repo: str
    branch: str
    runtime: str
    purpose: str
    summary: str
    status: str
    activity: str
    unreachable: bool
    last_line: str
    last_event: str
    lease_id: str | None = None
    created_at: Time
    updated_at: Time
    last_seen_at: Time
    stopped_at: Time | None
    work_key: str | None
    work_kind: str | None
    work_state: str | None
    work_phase: str
    source_url: str | None
    github_run_url: str | None
    codex_thread_id: str | None
    codex_turn_id: str | None
    last_heartbeat_at: Time | None
    completion_reason: str | None


def work_facts(session: Session) -> dict[str, Any]:
    work = getattr(session, "actions_work", NO_WORK)
    failure = session.problem if session.status == Status.FAILED and work is NO_WORK else ""
    return {
        "work_key": work.key or None,
        "work_kind": work.kind or None,
        "work_state": work.state or None,
        "work_phase": work.phase,
        "source_url": work.source_url or None,
        "github_run_url": work.run_url or None,
        "codex_thread_id": work.codex_thread_id or session.workspace.thread_id or None,
        "codex_turn_id": work.codex_turn_id or None,
        "last_heartbeat_at": session.heartbeat_at,
        "completion_reason": work.completion_reason or failure or None,
    }


def facts_of(session: Session, level: Access) -> dict[str, Any]:
    copied = ["runtime", "purpose", "summary", "status", "activity", "unreachable", "last_event"]
    times = ["created_at", "updated_at", "last_seen_at", "stopped_at"]
    return {
        **{name: getattr(session, name) for name in copied + times},
        "id": session.key,
        "last_line": session.last_line if level >= Access.WATCH else "",
        "parent_session_id": session.parent_id and Session.key_for(session.parent_id),
        "root_session_id": Session.key_for(session.root_id or session.pk),
        "owner": session.owner.actor,
        "created_by": session.creator,
        "repo": session.workspace.repo.name,
        "branch": session.workspace.starts_from,
        **work_facts(session),
    }


def has_terminal(session: Session) -> bool:
    return session.is_live and (
        session.backend != Backend.ADAPTER or bool(connections.terminal_of(session))
    )


def has_desktop(session: Session) -> bool:
    offered = runtime_of(session).capabilities(session)
    return session.is_live and (offered["vnc"] or offered["desktop"])


def desktop_url(session: Session) -> str:
    return own_site() + reverse("api:open_desktop", args=[session.key])
