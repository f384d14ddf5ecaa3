"""When a delivery takes a step: after a run, on an approval, and when its next look is due."""

from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from celery import shared_task
from django.db import transaction
from django.utils import timezone

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Conflict, Refusal
from admin_policy.github.client import RateLimited
from admin_policy.models import User
from cards import reviewing, scheduler
from cards.access import lock_card
from cards.delivery import repair
from cards.delivery.code_hosts import Obstacle
from cards.delivery.decisions import code_host, next_step, reason_not_to_push
from cards.delivery.steps import SLOWLY, Step, apply_step, polls, settle
from cards.history import log_event, put_in_lane
from cards.models import Card, Delivery, Lane, RunStatus
from sessions.models import SavedWork

State = Delivery.State
MAX_FAILURES = 5
CLAIM = 4  # In polls: how long one look has, before another is begun.
BATCH = 50


def delivery_of(card: Card) -> Delivery:
    workspace = card.workspace
    assert workspace
    start: dict[str, object] = {"card": card}
    if workspace.start_ref:  # It carries on someone's pull request.
        start |= {"pull_number": card.source_number, "pull_url": card.source_url}
    return Delivery.objects.get_or_create(workspace=workspace, defaults=start)[0]


def after_run(card: Card) -> None:
    """The agent has finished: repair, deliver, or ask a person. The card must be locked."""
    work, delivery = card.work, delivery_of(card)
    # Not just this run's changes: the one before may have been paused, or followed up at once.
    changed = work and work.has_own_changes and work.head_commit != delivery.judged_commit
    delivery.record(judged_commit=work.head_commit if work else "")
    if work is None or not (changed or delivery.is_wanted or delivery.repairs):
        settle(card, delivery, State(delivery.state))
    elif not work.file_count:
        settle(card, delivery, State.IDLE, "the agent has undone all of its changes")
    elif findings := repair.local_findings(work):
        apply_step(card, delivery, Step("repair", findings=findings), State.IDLE)
    elif not card.merges:
        settle(card, delivery, State.IDLE)
    elif work.review and not repair.reviewers_verdict(work):
        settle(card, delivery, State.IDLE, "the reviewing agent gave no verdict")
    elif reason := reason_not_to_push(card, delivery, work):
        settle(card, delivery, State.IDLE, reason)
    else:
        settle(card, delivery, State.UNDER_WAY, "delivering", Lane.RUNNING)
        transaction.on_commit(partial(advance.delay, delivery.pk), robust=True)


def approve(card: Card, *, actor: User, commit: str | None) -> None:
    """Deliver as the card's policy says. Waits for the first steps: hold no transaction."""
    with transaction.atomic():
        card = lock_card(card.pk)
        _require_reviewable(card, commit)
        assert card.work
        reviewing.mark_reviewed(card, actor)
        delivery = delivery_of(card)
        log_event(card, f"approved {card.work}", actor=actor)
        record_audit("card.approve", actor=actor, target=card)
        if not (card.work.file_count or card.work.needs_pushing):
            apply_step(card, delivery, Step("delivered"))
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
            state = State.BLOCKED if watched else State.IDLE
            settle(card, delivery_of(card), state, str(refusal))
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
            apply_step(current, latest, step)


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
        settle(card, delivery, State.BLOCKED, str(refusal))
    else:
        pause = polls(delivery.failures if delivery.is_wanted else SLOWLY)
        delivery.next_check_at = timezone.now() + pause
        delivery.save()
