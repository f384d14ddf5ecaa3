from typing import Self

from django.urls import reverse
from pydantic import Field

from admin_policy.json_api import Shape, Time
from cards.models import Card, Run, RunStatus
from sessions.facts import desktop_url
from sessions.models import Runtime, Usage
from sessions.schemas import Capabilities
from sessions.spending import Total


class UsageOut(Shape):
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(description="Null if the price of any reply is unknown.")

    @classmethod
    def of(cls, total: Total) -> Self:
        return cls.model_validate(total, from_attributes=True)


class RunOut(Shape):
    id: str
    card_id: str
    attempt: int
    runtime: str
    status: str
    outcome: str | None
    control_intent: str | None
    session_id: str | None
    branch: str | None
    pull_request_url: str | None
    waiting_for: str | None
    usage: UsageOut | None = Field(default=None, description="Left out of lists of cards.")
    lease_id: str | None = None
    attach_url: str | None
    vnc_url: str | None = None
    pty_available: bool
    selection_reason: str
    capabilities: Capabilities = Capabilities()
    operator: str | None
    last_heartbeat_at: Time
    started_at: Time | None
    ended_at: Time | None
    created_at: Time
    updated_at: Time
    error: str | None
    asked: list[str] = Field(description="Commands that wait for `allow`.")
    summary: str

    @classmethod
    def of(cls, run: Run, summary: str) -> Self:
        live = bool(run.session and run.session.is_live)
        has_screen = run.runtime == Runtime.CRABBOX
        canceled = "cancel" if run.status == RunStatus.CANCELED else None
        return cls(
            id=run.key,
            card_id=Card.key_for(run.card_id),
            attempt=run.attempt,
            runtime=run.runtime,
            status=run.status,
            outcome=run.outcome or None,
            control_intent="takeover" if run.operator else canceled,
            session_id=run.session.key if run.session else None,
            branch=run.workspace.branch if run.workspace else None,
            pull_request_url=(run.delivery and run.delivery.pull_url) or None,
            waiting_for=(run.status == RunStatus.QUEUED and run.waiting_for) or None,
            attach_url=reverse("terminal_socket") if live else None,
            vnc_url=desktop_url(run.session) if run.session and live and has_screen else None,
            pty_available=live,
            selection_reason=run.selection_reason,
            capabilities=Capabilities(
                takeover=not run.session or run.session.is_sandboxed,
                vnc=has_screen,
                desktop=has_screen,
            ),
            operator=run.operator or None,
            last_heartbeat_at=run.heartbeat_at,
            started_at=run.started_at,
            ended_at=run.ended_at,
            created_at=run.created_at,
            updated_at=run.updated_at,
            error=run.error or None,
            asked=run.asked,
            summary=summary,
        )


class RunsOut(Shape):
    runs: list[RunOut]


def usage_of(run: Run) -> UsageOut:
    """With that of its turns."""
    own = Usage.objects.filter(session__run__card=run.card_id, session__run__attempt=run.attempt)
    return UsageOut.of(Total.of(own))
