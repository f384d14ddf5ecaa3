"""Cards as the API shows them. Fields that are always empty are ones that clients expect."""

from typing import Any, Self

from django.db.models import Prefetch
from django.db.models.functions import Left
from django.urls import reverse
from pydantic import Field, StrictFloat, StrictInt

from admin_policy.json_api import Shape, Time
from admin_policy.logs import recent_logs
from admin_policy.signin.requests import own_site
from cards.account import Account, account_of
from cards.models import Card, CardQuerySet, Delivery, Run, RunStatus, first_files
from cards.modes.display import progress_of, state_of
from cards.modes.schemas import ModeStateOut
from cards.workflows.splitting import Slice, proposal_of
from sessions import archive
from sessions.models import Runtime, SavedWork, Usage
from sessions.patches import split_by_path
from sessions.schemas import EXCERPT, Capabilities
from sessions.spending import Total

FILES_IN_LISTS = 20


class FileOut(Shape):
    path: str
    old_path: str | None = Field(default=None, exclude_if=lambda path: path is None)
    status: str
    additions: int
    deletions: int


class TotalsOut(Shape):
    additions: int = 0
    deletions: int = 0
    files: int = 0


class ChangesOut(Shape):
    files: list[FileOut] = []
    patch: str = ""
    totals: TotalsOut = TotalsOut()
    commit: str | None = None
    validation: str | None = Field(default=None, description="`passed` or `failed`, if it ran.")
    note: str = Field(default="", description="What the workspace holds besides these changes.")
    truncated: bool = Field(default=False, description="Some files are not in the patch.")

    @classmethod
    def of(cls, work: SavedWork | None) -> Self:
        if work is None:
            return cls()
        files = [
            FileOut(
                path=file.path,
                old_path=file.old_path or None,
                status=file.status,
                additions=file.additions,
                deletions=file.deletions,
            )
            for file in work.first_files  # type: ignore[attr-defined]
        ]
        totals = TotalsOut(
            additions=work.additions, deletions=work.deletions, files=work.file_count
        )
        return cls(
            files=files,
            totals=totals,
            commit=work.head_commit,
            note=work.note,
            validation=work.validation or None,
            truncated=bool(files),
        )

    @classmethod
    def whole(cls, work: SavedWork | None) -> Self:
        if work is None:
            return cls()
        work.first_files = list(work.files.all())  # type: ignore[attr-defined]
        changes = cls.of(work)
        changes.patch = archive.read(work.session, "changes.patch")
        changes.truncated = len(split_by_path(changes.patch)) < work.file_count
        return changes


class UsageOut(Shape):
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(description="Null if the price of any reply is unknown.")

    @classmethod
    def of(cls, total: Total) -> Self:
        return cls(**{name: getattr(total, name) for name in cls.model_fields})


class CheckOut(Shape):
    name: str
    state: str
    url: str


class DeliveryOut(Shape):
    state: str
    reason: str
    pull_request_url: str | None
    called_as: str | None = Field(description="Whose GitHub token was used.")
    checks: list[CheckOut]
    repairs: int

    @classmethod
    def of(cls, delivery: Delivery) -> Self:
        return cls(
            state=delivery.state,
            reason=delivery.reason,
            pull_request_url=delivery.pull_url or None,
            called_as=delivery.called_as or None,
            checks=[CheckOut(**check) for check in delivery.checks],
            repairs=delivery.repairs,
        )


class ScheduleOut(Shape):
    kind: str = "interval"
    every_ms: int
    start_at: Time | None = Field(exclude_if=lambda time: time is None)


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
            pull_request_url=getattr(getattr(run.workspace, "delivery", None), "pull_url", "")
            or None,
            waiting_for=(run.status == RunStatus.QUEUED and run.waiting_for) or None,
            attach_url=reverse("terminal_socket") if live else None,
            vnc_url=own_site() + reverse("api:open_desktop", args=[run.session.key])
            if run.session and live and has_screen
            else None,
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


class CardOut(Shape):
    id: str
    title: str
    prompt: str
    repo: str
    branch: str | None
    source: str
    runtime: str
    policy: str
    agent: str
    model: str
    mode: str
    options: dict[str, Any]
    profile: str
    workflow: str | None
    read_only: bool
    progress: list[str] = Field(description="Plain lines on its mode. Lists have only the first.")
    mode_state: ModeStateOut | None = Field(default=None, description="Left out of lists.")
    account: Account | None = Field(default=None, description="Left out of lists.")
    proposed_cards: list[Slice] = Field(default=[], description="Left out of lists.")
    depends_on: list[str]
    review_first: bool
    budget: float | None
    number: int | None
    source_url: str | None
    archived_at: Time | None
    delivery: DeliveryOut | None
    usage: UsageOut | None = Field(default=None, description="Left out of lists.")
    lane: str
    owner: str
    created_at: Time
    updated_at: Time
    started_at: Time | None
    schedule: ScheduleOut | None
    next_run_at: Time | None
    last_scheduled_run_at: Time | None
    pending_message: str
    pushed: bool = Field(description="Whether its commit is on the remote's branch.")
    logs: list[str]
    changes: ChangesOut
    run: RunOut | None

    @classmethod
    def many(cls, cards: list[Card]) -> list[Self]:
        logs = recent_logs(cards)
        return [cls.of(card, logs[card.pk]) for card in cards]

    @classmethod
    def of(cls, card: Any, logs: list[str]) -> Self:
        """Takes a card from `for_listing`: long texts are excerpts, and there is no patch."""
        copied = [
            "title",
            "source",
            "runtime",
            "policy",
            "agent",
            "model",
            "mode",
            "options",
            "profile",
            "read_only",
            "lane",
            "review_first",
            "budget",
        ]
        times = [
            "created_at",
            "updated_at",
            "started_at",
            "archived_at",
            "next_run_at",
            "last_scheduled_run_at",
        ]
        return cls(
            **{name: getattr(card, name) for name in copied + times},
            id=card.key,
            workflow=card.workflow or None,
            progress=[card.mode_run.note] if card.mode_run else [],
            prompt=card.prompt_excerpt,
            pending_message=card.pending_excerpt,
            pushed=card.is_pushed,
            repo=card.repo.name,
            number=card.source_number,
            source_url=card.source_url or None,
            depends_on=[each.key for each in card.prerequisites],
            schedule=card.every_ms and ScheduleOut(every_ms=card.every_ms, start_at=card.start_at),
            delivery=card.delivery and DeliveryOut.of(card.delivery),
            branch=card.branch or None,
            owner=card.owner.actor,
            logs=logs,
            changes=ChangesOut.of(card.work),
            run=card.run and RunOut.of(card.run, card.summary_excerpt),
        )

    @classmethod
    def fresh(cls, card: Card) -> Self:
        """One card as it is now, whole."""
        card = for_listing(Card.objects.filter(pk=card.pk), files=0).defer(None).get()
        [whole] = cls.many([card])
        whole.prompt, whole.pending_message = card.prompt, card.pending_message
        whole.usage = UsageOut.of(Total.of(card.usage))
        whole.account, whole.proposed_cards = account_of(card), proposal_of(card)[0]
        if state := state_of(card):
            whole.mode_state, whole.progress = state, progress_of(state)
        if whole.run and card.run:
            whole.run.usage = usage_of(card.run)
            whole.run.summary = card.run.summary
        whole.changes = ChangesOut.whole(card.work)
        return whole


def usage_of(run: Run) -> UsageOut:
    """With that of its turns."""
    own = Usage.objects.filter(session__run__card=run.card_id, session__run__attempt=run.attempt)
    return UsageOut.of(Total.of(own))


def for_listing(cards: CardQuerySet, files: int = FILES_IN_LISTS) -> CardQuerySet:
    return (
        cards.with_related()
        .prefetch_related(
            first_files(files), Prefetch("depends_on", Card.objects.only("id"), "prerequisites")
        )
        .annotate(
            prompt_excerpt=Left("prompt", EXCERPT),
            pending_excerpt=Left("pending_message", EXCERPT),
            summary_excerpt=Left("run__summary", EXCERPT),
        )
    )


class CardEnvelope(Shape):
    card: CardOut


class CardPage(Shape):
    cards: list[CardOut]
    next: str | None


class RunsOut(Shape):
    runs: list[RunOut]


class CardIn(Shape):
    prompt: str | None = None
    repo: str | None = None
    title: str | None = None
    branch: str | None = Field(default=None, description="Where to start. The repo's default.")
    source: str | None = None
    runtime: str | None = None
    policy: str | None = None
    agent: str | None = None
    model: str | None = None
    mode: str | None = Field(default=None, description="solo, best_of_n, council, loop or forge.")
    options: Any = Field(default=None, description="`attempts`, `rounds`, `council` and `roles`.")
    profile: str | None = Field(default=None, description="standard, lean or cautious.")
    schedule: Any = None
    depends_on: list[str] | None = None
    review_first: bool | None = None
    budget: StrictFloat | StrictInt | None = Field(default=None, description="US dollars.")


class NewCardIn(CardIn):
    workflow: str | None = Field(default=None, description="The prompt is then its arguments.")
    number: StrictInt | None = Field(
        default=None, gt=0, lt=2**31, description="An issue or PR to start from."
    )


class CommentIn(Shape):
    path: str = ""
    line: StrictInt = 0
    removed: bool = False
    quote: str = ""
    body: str | None = None


class CreatedOut(Shape):
    id: int


class CardActionIn(Shape):
    action: str = ""
    message: str | None = Field(default=None, description="For actions that carry words.")
    lane: str | None = Field(default=None, description="For `move`.")
    commit: str | None = Field(default=None, description="For `approve`: the commit you reviewed.")
    choice: StrictInt | None = Field(
        default=None, ge=0, lt=2**31, description="For `pick`, `answer` and `promote`."
    )
    workflow: str | None = Field(default=None, description="For `run_workflow`.")
