"""Sessions as the API shows them. Fields that are always empty are ones that clients expect."""

from typing import Any, Self

from django.db.models.functions import Left
from django.urls import reverse
from pydantic import Field, StrictInt

from admin_policy.errors import NotFound
from admin_policy.json_api import Shape, Time
from admin_policy.logs import recent_logs
from admin_policy.models import User
from sessions.access import NOT_FOUND, Access, access_level
from sessions.facts import SessionFacts, desktop_url, facts_of, has_desktop, has_terminal
from sessions.models import (
    Backend,
    Session,
    SessionEvent,
    SessionQuerySet,
)
from sessions.runtimes.adapter import connections
from sessions.runtimes.base import runtime_of

EXCERPT = 500


class Capabilities(Shape):
    terminal: bool = True
    takeover: bool = True
    vnc: bool = False
    desktop: bool = False
    logs: bool = True
    artifacts: bool = True
    native_vnc: bool | None = Field(default=None, exclude_if=lambda offered: not offered)


def _backend_facts(session: Session) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if has_desktop(session):
        facts["vnc_url"] = desktop_url(session)
    if session.backend == Backend.ADAPTER:
        facts |= {
            "adapter": "runtime-v1",
            "adapter_workspace_id": session.adapter.remote_id or None,
            "provider_resource_id": session.adapter.provider_resource_id or None,
            "reconcile_error": session.adapter.error or None,
        }
    return facts


class ResourcesOut(Shape):
    memory_mb: int
    processes: int
    disk_mb: int

    @classmethod
    def of(cls, session: Session) -> Self:
        return cls.model_validate(session, from_attributes=True)


class ArchiveOut(Shape):
    session_id: str
    event_count: int
    events_key: str
    transcript_key: str
    summary_key: str
    archived_at: Time
    updated_at: Time

    @classmethod
    def of(cls, session: Session) -> Self | None:
        if (archive := getattr(session, "archive", None)) is None:
            return None
        return cls(
            session_id=session.key,
            event_count=archive.event_count,
            events_key=session.stored_as("events.ndjson"),
            transcript_key=session.stored_as("transcript.md"),
            summary_key=session.stored_as("summary.json"),
            archived_at=archive.archived_at,
            updated_at=archive.updated_at,
        )


class SessionOut(SessionFacts):
    command: str
    agent: str | None
    model: str | None
    ports: list[int]
    machine: str | None
    refusals: list[str]
    prompt: str
    capabilities: Capabilities
    expires_at: Time | None
    resources: ResourcesOut | None
    adapter: str | None = None
    profile: str
    adapter_workspace_id: str | None = None
    provider_resource_id: str | None = None
    last_reconciled_at: Time | None
    reconcile_error: str | None = None
    pty_available: bool
    attach_url: str | None
    vnc_url: str | None = None
    codex_ssh: connections.CodexSshOut | None
    share_mode: str
    share_token_preview: str | None
    multiplayer_mode: bool
    control_requested_by: str | None
    control_requested_at: Time | None
    controller: str | None
    control_granted_at: Time | None
    control_expires_at: Time | None
    can_control: bool
    can_manage: bool
    can_change_multiplayer: bool
    can_request_control: bool
    shared_read_only: bool
    logs: list[str]
    log_archive: ArchiveOut | None

    @classmethod
    def many(cls, sessions: list[Session], user: User | None) -> list[Self]:
        logs = recent_logs(sessions) if user else {}
        return [cls.of(session, user, logs.get(session.pk, [])) for session in sessions]

    @classmethod
    def of(cls, session: Any, user: User | None, logs: list[str]) -> Self:
        """Takes a session from `for_listing`. With no user, it is for a link's holder."""
        level = access_level(user, session) if user else Access.WATCH
        readable = has_terminal(session) and level >= Access.WATCH
        # A link's holder learns no names but the owner's.
        requester, leased = user and session.control_requested_by, user and session.has_lease
        return cls(
            **facts_of(session, level),
            **(_backend_facts(session) if level >= Access.CONTROL else {}),
            capabilities=Capabilities.model_validate(runtime_of(session).capabilities(session)),
            codex_ssh=connections.codex_ssh(session) if level >= Access.MANAGE else None,
            command=session.command or f"{session.agent} exec",
            agent=session.agent if session.runs_agent else None,
            model=session.model or None,
            ports=session.ports if user and readable else [],
            machine=session.machine.name if user and session.machine else None,
            refusals=session.refusals if user else [],
            log_archive=ArchiveOut.of(session) if user else None,
            last_reconciled_at=session.reconciled_at if level >= Access.CONTROL else None,
            prompt=session.prompt_excerpt,
            expires_at=session.expires_at if session.is_active else None,
            resources=ResourcesOut.of(session)
            if session.is_live and session.is_sandboxed
            else None,
            profile=session.profile if level >= Access.CONTROL else "",
            pty_available=readable,
            attach_url=reverse("terminal_socket") if readable else None,
            share_mode="link_read" if session.share_digest else "private",
            share_token_preview=session.share_preview or None,
            multiplayer_mode=session.multiplayer,
            control_requested_by=requester and requester.actor,
            control_requested_at=session.control_requested_at,
            controller=session.controller.actor if leased else None,
            control_granted_at=session.control_granted_at if leased else None,
            control_expires_at=session.control_expires_at if leased else None,
            can_control=level >= Access.CONTROL or session.is_embedded,
            can_manage=level >= Access.MANAGE,
            can_change_multiplayer=session.owner == user,
            can_request_control=bool(user) and session.is_active and level < Access.CONTROL,
            shared_read_only=user is None and not session.is_embedded,
            logs=logs,
        )

    @classmethod
    def fresh(cls, session: Session, user: User | None) -> Self:
        """One session as it is now, with its whole prompt."""
        sessions = Session.objects.visible_to(user) if user else Session.objects.all()
        current = for_listing(sessions.filter(pk=session.pk)).first()
        if current is None:
            raise NotFound(NOT_FOUND)
        current.is_embedded = session.is_embedded
        return cls.many([current], user)[0].model_copy(update={"prompt": current.prompt})


def for_listing(sessions: SessionQuerySet) -> SessionQuerySet:
    return sessions.with_related().annotate(prompt_excerpt=Left("prompt", EXCERPT))


class SessionEnvelope(Shape):
    session: SessionOut


class SessionPage(Shape):
    sessions: list[SessionOut]
    next: str | None


class EventOut(Shape):
    actor: str
    message: str
    created_at: Time
    event_key: str | None
    type: str
    payload: dict[str, Any] | None

    @classmethod
    def of(cls, event: SessionEvent) -> Self:
        copied = ("actor", "message", "created_at", "type", "payload")
        return cls(event_key=event.key or None, **{name: getattr(event, name) for name in copied})


class LogsOut(SessionEnvelope):
    events: list[EventOut]
    archive: ArchiveOut | None
    event_count: int
    truncated: bool


class SummaryIn(Shape):
    purpose: str | None = None
    summary: str | None = None


class SessionActionIn(Shape):
    action: str = ""
    requester: str = Field(default="", description="For `approve_control`: whose subject you saw.")


class SessionActionOut(SessionEnvelope):
    share_url: str | None = Field(default=None, exclude_if=lambda url: url is None)


class GrantIn(Shape):
    principal: str | None = None
    role: str | None = None
    expires_in_seconds: StrictInt | None = None


class GrantOut(Shape):
    session_id: str
    subject: str
    principal: str
    role: str
    created_by_subject: str
    expires_at: Time
    created_at: Time
    updated_at: Time


class GrantsOut(Shape):
    grants: list[GrantOut]

    @classmethod
    def of(cls, session: Session) -> Self:
        return cls(
            grants=[
                GrantOut(
                    session_id=session.key,
                    subject=grant.user.subject,
                    principal=grant.user.actor,
                    role=grant.role,
                    created_by_subject=grant.created_by.subject,
                    expires_at=grant.expires_at,
                    created_at=grant.created_at,
                    updated_at=grant.updated_at,
                )
                for grant in session.grants.select_related("user", "created_by").order_by("id")
            ]
        )


class MessageIn(Shape):
    message: str | None = None
    enter: bool = True


class DeliveredOut(SessionEnvelope):
    delivered: bool = True
