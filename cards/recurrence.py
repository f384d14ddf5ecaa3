"""Cards that start again and again, on a fixed grid of times."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from admin_policy.errors import BadInput
from cards import scheduler
from cards.access import lock_card
from cards.history import log_event
from cards.models import Card, Lane, ModeRun

SHORTEST_MS, LONGEST_MS = 60_000, 2_678_400_000
LATEST_START_MS = 32_503_680_000_000  # The year 3000.
EPOCH = datetime.fromtimestamp(0, UTC)
BATCH = 25
MIDWAY = (ModeRun.State.QUESTION, ModeRun.State.PROPOSAL, ModeRun.State.PAUSED)


def set_schedule(card: Card, schedule: Any) -> None:
    """Takes `{kind: "interval", everyMs, startAt?}`, or nothing. Does not save."""
    every_ms, start_at = (None, None) if schedule in (None, "") else _parse(schedule)
    if (every_ms, start_at) != (card.every_ms, card.start_at):
        card.every_ms, card.start_at = every_ms, start_at
        card.next_run_at = _next_after(card, timezone.now()) if every_ms else None


def _parse(schedule: Any) -> tuple[int, datetime | None]:
    if (
        not isinstance(schedule, dict)
        or schedule.get("kind") != "interval"
        or set(schedule) - {"kind", "everyMs", "startAt"}
    ):
        raise BadInput(
            'schedule must be {"kind": "interval", "everyMs": …}, with an optional startAt'
        )
    every, start = schedule.get("everyMs"), schedule.get("startAt")
    if type(every) is not int or not SHORTEST_MS <= every <= LONGEST_MS:
        raise BadInput(
            f"a schedule repeats every {SHORTEST_MS} to {LONGEST_MS} ms (a minute to 31 days)"
        )
    if start is not None and (type(start) is not int or not 0 <= start <= LATEST_START_MS):
        raise BadInput("a schedule's startAt must be a time in Unix milliseconds")
    return every, None if start is None else EPOCH + timedelta(milliseconds=start)


def _next_after(card: Card, now: datetime) -> datetime:
    anchor, every = card.start_at or card.created_at, timedelta(milliseconds=card.every_ms or 0)
    return anchor if anchor > now else anchor + ((now - anchor) // every + 1) * every


def start_due_cards() -> Counter[str]:
    """Occurrences that were missed collapse into one."""
    now, counts = timezone.now(), Counter[str]()
    due = Card.objects.filter(next_run_at__lte=now, archived_at=None)
    for pk in list(due.order_by("next_run_at").values_list("pk", flat=True)[:BATCH]):
        counts["scanned"] += 1
        with transaction.atomic():
            card = lock_card(pk)
            if due.filter(pk=pk).exists():
                counts.update(["claimed", _occur(card, now)])
    return counts


def _occur(card: Card, now: datetime) -> str:
    valid = (card.every_ms or 0) >= SHORTEST_MS
    card.last_scheduled_run_at, card.next_run_at = (
        card.next_run_at,
        _next_after(card, now) if valid else None,
    )
    card.save(update_fields=["last_scheduled_run_at", "next_run_at"])
    if not valid:
        log_event(card, "schedule switched off: it cannot be read")
        return "invalid"
    midway = card.lane == Lane.REVIEW and card.mode_run and card.mode_run.state in MIDWAY
    if card.active_run or card.is_delivering or midway or not card.repo.enabled:
        cause = "the last run is still going" if card.repo.enabled else "the repo is disabled"
        log_event(card, f"scheduled run skipped: {cause}")
        return "skipped"
    log_event(card, "scheduled run")
    scheduler.queue_run(card, actor=None)
    return "queued"
