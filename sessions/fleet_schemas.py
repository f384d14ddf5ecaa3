"""The fleet as the API shows it: every session in brief, with totals."""

from collections import Counter
from typing import Self
from urllib.parse import urlsplit

from django.conf import settings
from django.db.models import Count
from django.utils import timezone

from admin_policy.json_api import Shape, Time
from admin_policy.models import User
from admin_policy.sandbox_settings import parse_hosts
from admin_policy.schemas import PublicDeploymentOut
from sessions.access import Access, access_level
from sessions.facts import SessionFacts, facts_of, has_desktop, has_terminal
from sessions.host.gateway.hosts import PACKAGE_HOSTS
from sessions.listing import visible_parts
from sessions.models import (
    ACTIVE,
    LIVE,
    Runtime,
    Session,
    SessionEvent,
    Status,
)
from sessions.models.sessions import ACTIONS_RUNTIME
from sessions.runtimes.adapter import connections


class SessionPolicy(Shape):
    present: bool
    allowed_host_count: int
    github_credential_source: str = "none"
    github_repo: str | None = None
    has_github_token: bool = False
    open_a_i_base_url_host: str | None = None

    @classmethod
    def of(cls, session: Session) -> Self:
        if not (session.is_live and session.is_sandboxed):
            return cls(present=False, allowed_host_count=0)
        repo, owner = session.workspace.repo, session.owner
        is_own = bool(session.sealed_github_token or owner.sealed_github_token)
        source = (
            "session"
            if is_own
            else "worker"
            if repo.sealed_token or settings.GITHUB_TOKEN
            else "none"
        )
        return cls(
            present=True,
            allowed_host_count=len(PACKAGE_HOSTS) + len(parse_hosts(repo.hosts)[0]),
            github_credential_source=source if repo.github_name else "none",
            github_repo=repo.github_name or None,
            has_github_token=bool(repo.github_name) and source != "none",
            open_a_i_base_url_host=urlsplit(settings.OPENAI_BASE_URL).hostname,
        )


class FleetSession(SessionFacts):
    active: bool
    attachable: bool
    vnc: bool
    archived: bool
    log_events: int
    attention: bool
    attention_reason: str | None
    sandbox_id: str | None = None
    native_vnc_session_id: str | None
    policy: SessionPolicy

    @classmethod
    def of(cls, session: Session, user: User, log_events: int) -> Self:
        level = access_level(user, session)
        return cls(
            **facts_of(session, level),
            active=session.is_active,
            attachable=has_terminal(session) and level >= Access.WATCH,
            vnc=has_desktop(session) and level >= Access.CONTROL,
            native_vnc_session_id=(
                session.key
                if connections.has_native_vnc(session) and level >= Access.CONTROL
                else None
            ),
            archived=hasattr(session, "archive"),
            log_events=log_events,
            attention=bool(session.attention_reason),
            attention_reason=session.attention_reason or None,
            policy=SessionPolicy.of(session),
        )


class FleetEgress(Shape):
    default_host_count: int = len(PACKAGE_HOSTS)
    policy_count: int
    sessions_with_policy: int


class FleetTotals(Shape):
    sessions: int
    active: int
    archived: int
    attachable: int
    attention: int
    vnc: int
    failed: int
    ready: int
    stopped: int
    provisioning: int
    by_runtime: dict[str, int]
    by_status: dict[str, int]


class FleetOut(Shape):
    canonical_url: str
    product_url: str
    generated_at: Time
    registry_available: bool = True
    egress: FleetEgress
    totals: FleetTotals
    sessions: list[FleetSession]

    @classmethod
    def of(cls, listed: list[Session], user: User, deployment: PublicDeploymentOut) -> Self:
        """Totals count every session that the user can see, listed or not."""
        events = SessionEvent.objects.filter(session__in=listed).values_list("session")
        event_counts = dict(events.annotate(Count("id")))
        rows = [
            FleetSession.of(session, user, event_counts.get(session.pk, 0)) for session in listed
        ]
        by_status = Counter(dict.fromkeys(Status.values, 0))
        by_runtime = Counter(dict.fromkeys([*Runtime.values, ACTIONS_RUNTIME], 0))
        archived = 0
        for part in visible_parts(user):
            groups = part.values_list("status", "runtime").annotate(Count("id"), Count("archive"))
            for status, runtime, count, with_archive in groups:
                by_status[status] += count
                by_runtime[runtime] += count
                archived += with_archive
        live = sum(by_status[status] for status in LIVE)
        waiting = [row for row in rows if row.attention and row.status != Status.FAILED]
        return cls(
            canonical_url=deployment.canonical_url,
            product_url=deployment.product_url,
            generated_at=timezone.now(),
            egress=FleetEgress(policy_count=live, sessions_with_policy=live),
            sessions=rows,
            totals=FleetTotals(
                sessions=by_status.total(),
                active=sum(by_status[status] for status in ACTIVE),
                archived=archived,
                attachable=sum(row.attachable for row in rows),
                attention=len(waiting) + by_status[Status.FAILED],
                vnc=sum(row.vnc for row in rows),
                failed=by_status[Status.FAILED],
                ready=live,
                stopped=by_status[Status.STOPPED] + by_status[Status.EXPIRED],
                provisioning=sum(r.status == Status.PROVISIONING and not r.attention for r in rows),
                by_runtime=by_runtime,
                by_status=by_status,
            ),
        )
