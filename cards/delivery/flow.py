"""Moving deliveries along, and their cards with them."""

from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from celery import shared_task
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Conflict, Refusal
from admin_policy.github.client import RateLimited
from admin_policy.models import User
from admin_policy.text import one_line
from cards import scheduler
from cards.access import lock_card
from cards.delivery import repair
from cards.delivery.code_hosts import Obstacle
from cards.delivery.decisions import (
    WAITING_FOR_CHECKS,
    Step,
    code_host,
    next_step,
    polls,
    reason_not_to_push,
)
from cards.history import log_event, put_in_lane
from cards.models import Card, Delivery, Lane, RunStatus
from sessions.models import SavedWork

State = Delivery.State
MAX_FAILURES = 5
# In polls. Pull requests that wait for people are looked at less often, and so is everything
# when webhooks bring the news.
SLOWLY = 10
CLAIM = 4
BATCH = 50


def delivery_of(card: Card) -> Delivery:
    workspace = card.workspace
    assert workspace
    pull = (
        {"pull_number": card.source_number, "pull_url": card.source_url}
        if workspace.start_ref
        else {}
    )
    return Delivery.objects.get_or_create(workspace=workspace, defaults={"card": card, **pull})[0]


def after_run(card: Card) -> None:
    """The agent has finished: repair, deliver, or ask a person. The card must be locked."""
    work, delivery = card.work, delivery_of(card)
    # Not just this run's changes: the one before may have been paused, or followed up at once.
    changed = work and work.has_own_changes and work.head_commit != delivery.judged_commit
    delivery.record(judged_commit=work.head_commit if work else "")
    if work is None or not (changed or delivery.is_wanted or delivery.repairs):
        _set(card, delivery, State(delivery.state), "", Lane.REVIEW)
    elif not work.file_count:
        _set(card, delivery, State.IDLE, "the agent has undone all of its changes", Lane.REVIEW)
    elif findings := repair.local_findings(work):
        _apply(card, delivery, Step("repair", findings=findings), State.IDLE)
    elif not card.merges:
        _set(card, delivery, State.IDLE, "", Lane.REVIEW)
    elif work.review and not repair.reviewers_verdict(work):
        _set(card, delivery, State.IDLE, "the reviewing agent gave no verdict", Lane.REVIEW)
    elif reason := reason_not_to_push(card, delivery, work):
        _set(card, delivery, State.IDLE, reason, Lane.REVIEW)
    else:
        _set(card, delivery, State.UNDER_WAY, "delivering", Lane.RUNNING)
        transaction.on_commit(partial(advance.delay, delivery.pk), robust=True)


def approve(card: Card, *, actor: User, commit: str | None) -> None:
    """Deliver as the card's policy says. Waits for the first steps: hold no transaction."""
    with transaction.atomic():
        card = lock_card(card.pk)
        _require_reviewable(card, commit)
        assert card.work
        delivery = delivery_of(card)
        log_event(card, f"approved {card.work}", actor=actor)
        record_audit("card.approve", actor=actor, target=card)
        if not (card.work.file_count or card.work.needs_pushing):
            _apply(card, delivery, Step("delivered"))
            return
        # On the record first: if this process dies, the worker carries on.
        delivery.approved_commit, delivery.state = card.work.head_commit, State.UNDER_WAY
        delivery.next_check_at = timezone.now() + polls(CLAIM)
        delivery.save()
    try:
        _take_step(delivery.pk)
    except Refusal as refusal:
        with transaction.atomic():
            card = lock_card(card.pk)
            # A merge goes on by itself when its obstacle passes. Anything else waits to be asked.
            watched = card.merges and isinstance(refusal, Obstacle)
            if not watched:
                card.deliveries.hold()
            _set(
                card,
                delivery_of(card),
                State.BLOCKED if watched else State.IDLE,
                str(refusal),
                Lane.REVIEW,
            )
        raise


def _require_reviewable(card: Card, commit: str | None) -> None:
    if card.active_run:
        raise BadInput("the agent is still at work: wait for it, or stop it")
    if card.workspace and card.workspace.is_in_use():
        raise Conflict("the work is still being saved; try again in a moment")
    if card.work is None:
        advice = ": pick an attempt first" if card.mode == "best_of_n" and card.mode_run else ""
        raise BadInput(f"there is no work to approve{advice}")
    if commit is not None and commit != card.work.head_commit:
        raise Conflict("the work has changed since you looked at it; review it again")


@shared_task
def poll_deliveries() -> None:
    now = timezone.now()
    due = Delivery.objects.filter(next_check_at__lte=now)
    for pk in due.order_by("next_check_at").values_list("pk", flat=True)[:BATCH]:
        if due.filter(pk=pk).update(next_check_at=now + polls(CLAIM)):
            advance.delay(pk)


@shared_task
def advance(pk: UUID) -> None:
    try:
        _take_step(pk)
    except RateLimited as limit:
        Delivery.objects.filter(pk=pk).update(
            next_check_at=datetime.fromtimestamp(limit.until, UTC)
        )
    except Refusal as refusal:
        _note_failure(pk, refusal)


def _take_step(pk: UUID) -> None:
    delivery = Delivery.objects.select_related("workspace").filter(pk=pk).first()
    if delivery is None:
        return
    card = Card.objects.with_related().get(pk=delivery.card_id)
    if _is_being_added_to(card, delivery):
        Delivery.objects.filter(pk=pk).update(next_check_at=timezone.now() + polls(SLOWLY))
        return
    if card.run and card.run.workspace_id != delivery.pk and delivery.pull_number:
        _watch_earlier_attempt(card, delivery)
        return
    given_up = delivery.state == State.CLOSED and (card.lane != Lane.REVIEW or card.archived_at)
    if given_up or not _is_current(card, delivery) or card.work is None:
        Delivery.objects.filter(pk=pk).update(next_check_at=None)  # The run's end looks again.
        return
    step = next_step(card, delivery, card.work)
    with transaction.atomic():
        current, latest = lock_card(card.pk), Delivery.objects.get(pk=pk)
        if current.run_id == card.run_id and (
            latest.state == delivery.state or step.kind == "merged"
        ):
            latest.failures = 0
            _apply(current, latest, step)


def _is_being_added_to(card: Card, delivery: Delivery) -> bool:
    """Its mode is at work again. A lead has no workspace then, but is no new attempt."""
    run = card.mode_run if card.active_run and card.is_conducted else None
    return bool(run and delivery.pull_number and run.turns.filter(workspace=delivery.pk).exists())


def _watch_earlier_attempt(card: Card, delivery: Delivery) -> None:
    """A retry leaves its pull request open. If that is merged after all, the card is done."""
    work = SavedWork.objects.filter(session__workspace=delivery.workspace).latest("pk")
    with code_host(card, delivery, work) as host:
        proposal = host.proposal()
    assert proposal
    with transaction.atomic():
        card, rows = lock_card(card.pk), Delivery.objects.filter(pk=delivery.pk)
        if proposal.state == "open":
            rows.update(state=State.IDLE, next_check_at=timezone.now() + polls(SLOWLY))
        elif rows.exclude(state=State.MERGED).update(state=proposal.state, next_check_at=None):
            log_event(card, f"pull request #{delivery.pull_number} was {proposal.state}")
            if proposal.state == "merged":
                if card.active_run:
                    scheduler.end_run(card, RunStatus.COMPLETED, Lane.DONE)
                card.deliveries.hold()
                put_in_lane(card, Lane.DONE)


def _is_current(card: Card, delivery: Delivery) -> bool:
    return bool(card.run and not card.run.is_active and card.run.workspace_id == delivery.pk)


@transaction.atomic
def _note_failure(pk: UUID, refusal: Refusal) -> None:
    delivery = Delivery.objects.filter(pk=pk).first()
    if delivery is None:
        return
    card = lock_card(delivery.card_id)
    delivery.failures = min(delivery.failures + 1, MAX_FAILURES)
    lasting = isinstance(refusal, Obstacle) or delivery.failures >= MAX_FAILURES
    if delivery.is_wanted and lasting and _is_current(card, delivery):
        _set(card, delivery, State.BLOCKED, str(refusal), Lane.REVIEW)
    else:
        delivery.next_check_at = timezone.now() + polls(
            delivery.failures if delivery.is_wanted else SLOWLY
        )
        delivery.save()


def _apply(card: Card, delivery: Delivery, step: Step, when_stuck: State = State.BLOCKED) -> None:
    pull = f"pull request #{delivery.pull_number}" if delivery.pull_number else "the branch"
    if step.kind == "nothing":
        _set(card, delivery, State(delivery.state), delivery.reason, Lane(card.lane))
    elif step.kind == "reopened":
        _set(card, delivery, State.IDLE, f"{pull} was reopened", Lane.REVIEW)
    elif step.kind == "wait":
        _set(card, delivery, State.UNDER_WAY, step.reason, Lane.RUNNING)
    elif step.kind == "block":
        _set(card, delivery, State.BLOCKED, step.reason, Lane.REVIEW)
    elif step.kind == "repair":
        if reason := repair.send_back(card, delivery, step.findings):
            _set(card, delivery, when_stuck, reason, Lane.REVIEW)
    elif step.kind == "closed":
        _set(card, delivery, State.CLOSED, f"{pull} was closed without merging", Lane.REVIEW)
    elif step.kind == "merged" and card.work and card.work.needs_pushing:
        _set(
            card,
            delivery,
            State.MERGED,
            f"{pull} was merged without the latest changes",
            Lane.REVIEW,
        )
    else:
        if step.kind == "merged" and delivery.state != State.MERGED:
            log_event(card, f"{pull} was merged")
            record_audit("card.merged", actor=None, target=card, detail=f"{card.repo} {card.work}")
        _set(card, delivery, State.MERGED if step.kind == "merged" else State.IDLE, "", Lane.DONE)
        scheduler.complete_reviewed_run(card)


def _set(card: Card, delivery: Delivery, state: State, reason: str, lane: Lane) -> None:
    reason = one_line(reason, 1000)
    if reason and reason != delivery.reason and lane == Lane.REVIEW:
        log_event(card, reason)
    elif state == State.UNDER_WAY or reason != delivery.reason:
        feed.announce_owned(card.key, card.owner_id)  # Its checks may have changed.
    delivery.state, delivery.reason = state, reason
    watched = delivery.is_wanted or (state != State.MERGED and delivery.pull_number)
    settling = state == State.UNDER_WAY and not (
        settings.GITHUB_WEBHOOK_SECRET and reason == WAITING_FOR_CHECKS
    )
    delivery.next_check_at = timezone.now() + polls(1 if settling else SLOWLY) if watched else None
    delivery.save()
    put_in_lane(card, lane)
