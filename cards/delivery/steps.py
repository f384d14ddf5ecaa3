"""A delivery's steps, and what each does to it and its card. The card must be locked."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from django.conf import settings
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.text import one_line
from cards import scheduler
from cards.delivery import repair
from cards.delivery.code_hosts import Finding
from cards.history import log_event, put_in_lane
from cards.models import Card, Delivery, Lane

State = Delivery.State
WAITING_FOR_CHECKS = "waiting for checks"
# In polls. Pull requests that wait for people are looked at less often, and so is everything
# when webhooks bring the news.
SLOWLY = 10


@dataclass(frozen=True)
class Step:
    kind: Literal["nothing", "wait", "block", "repair", "delivered", "merged", "closed", "reopened"]
    reason: str = ""
    findings: list[Finding] = field(default_factory=list)


def polls(count: float) -> timedelta:
    return timedelta(seconds=settings.POLL_SECONDS * count)


def apply_step(
    card: Card, delivery: Delivery, step: Step, when_stuck: State = State.BLOCKED
) -> None:
    pull = f"pull request #{delivery.pull_number}" if delivery.pull_number else "the branch"
    match step.kind:
        case "nothing":
            settle(card, delivery, State(delivery.state), delivery.reason, Lane(card.lane))
        case "reopened":
            settle(card, delivery, State.IDLE, f"{pull} was reopened")
        case "wait":
            settle(card, delivery, State.UNDER_WAY, step.reason, Lane.RUNNING)
        case "block":
            settle(card, delivery, State.BLOCKED, step.reason)
        case "repair":
            if reason := repair.send_back(card, delivery, step.findings):
                settle(card, delivery, when_stuck, reason)
        case "closed":
            settle(card, delivery, State.CLOSED, f"{pull} was closed without merging")
        case "merged" if card.work and card.work.needs_pushing:
            settle(card, delivery, State.MERGED, f"{pull} was merged without the latest changes")
        case "merged":
            if delivery.state != State.MERGED:
                log_event(card, f"{pull} was merged")
                detail = f"{card.repo} {card.work}"
                record_audit("card.merged", actor=None, target=card, detail=detail)
            _finish(card, delivery, State.MERGED)
        case "delivered":
            _finish(card, delivery, State.IDLE)


def _finish(card: Card, delivery: Delivery, state: State) -> None:
    settle(card, delivery, state, lane=Lane.DONE)
    scheduler.complete_reviewed_run(card)


def settle(
    card: Card, delivery: Delivery, state: State, reason: str = "", lane: Lane = Lane.REVIEW
) -> None:
    """Record how the delivery stands, until its next look."""
    reason = one_line(reason, 1000)
    if reason and reason != delivery.reason and lane == Lane.REVIEW:
        log_event(card, reason)
    elif state == State.UNDER_WAY or reason != delivery.reason:
        feed.announce_owned(card.key, card.owner_id)  # Its checks may have changed.
    delivery.state, delivery.reason = state, reason
    delivery.next_check_at = _next_look(delivery)
    delivery.save()
    put_in_lane(card, lane)


def _next_look(delivery: Delivery) -> datetime | None:
    has_pull = delivery.pull_number and delivery.state != State.MERGED
    if not (delivery.is_wanted or has_pull):
        return None
    awaits_webhook = settings.GITHUB_WEBHOOK_SECRET and delivery.reason == WAITING_FOR_CHECKS
    is_moving = delivery.state == State.UNDER_WAY and not awaits_webhook
    return timezone.now() + polls(1 if is_moving else SLOWLY)
