from typing import Any, Self

from django.db.models import Prefetch
from django.db.models.functions import Left
from pydantic import Field

from admin_policy.json_api import Shape, Time
from admin_policy.logs import recent_logs
from cards.account import Account, account_of
from cards.models import Card, CardQuerySet, Delivery, first_files
from cards.modes.display import progress_of, state_of
from cards.modes.schemas import ModeStateOut
from cards.schemas.changes import ChangesOut
from cards.schemas.runs import RunOut, UsageOut, usage_of
from cards.workflows.splitting import Slice, proposal_of
from sessions.schemas import EXCERPT
from sessions.spending import Total

FILES_IN_LISTS = 20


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
        return cls(
            id=card.key,
            title=card.title,
            source=card.source,
            runtime=card.runtime,
            policy=card.policy,
            agent=card.agent,
            model=card.model,
            mode=card.mode,
            options=card.options,
            profile=card.profile,
            read_only=card.read_only,
            lane=card.lane,
            review_first=card.review_first,
            budget=card.budget,
            created_at=card.created_at,
            updated_at=card.updated_at,
            started_at=card.started_at,
            archived_at=card.archived_at,
            next_run_at=card.next_run_at,
            last_scheduled_run_at=card.last_scheduled_run_at,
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
            changes=ChangesOut.of(card.work, card.work.first_files) if card.work else ChangesOut(),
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


class CreatedOut(Shape):
    id: int
