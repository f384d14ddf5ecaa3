"""What needs a person now. It is worked out afresh, so a cause that passes is gone."""

from dataclasses import dataclass
from datetime import datetime

from celery import shared_task
from django.conf import settings
from django.db.models import Q

from admin_policy import notifications
from admin_policy.models import Notice, User
from admin_policy.origins import origin_of
from cards.models import Card, Lane, Run, RunStatus
from sessions.models import ACTIVE, Session, Status

MAX_ITEMS = 200
# Every open tab asks for the inbox at each change, so it reads no more of a card than it shows.
SHOWN = [
    *("title", "lane", "updated_at", "work__file_count", "mode_run__lead", "mode_run__note"),
    *("run__status", "run__outcome", "run__error", "run__waiting_for", "run__read_only"),
    *("run__ended_at", "run__asked", "run__workspace__id", "run__workspace__delivery__reason"),
]


@dataclass(frozen=True)
class Item:
    cause: str
    """The same for as long as the need lasts, and different the next time."""
    kind: str
    key: str
    title: str
    reason: str
    url: str
    since: datetime


def items_for(user: User) -> list[Item]:
    """People and agents who are waiting come first, then whatever has waited longest."""
    sessions, cards = _from_sessions(user), _from_cards(user)
    return [
        item for items in (sessions, cards) for item in sorted(items, key=lambda each: each.since)
    ]


def _from_cards(user: User) -> list[Item]:
    could_not_start = Q(status=RunStatus.FAILED)
    over_budget = Q(status=RunStatus.QUEUED, paused=True, not_before=None)
    stuck = Q(lane=Lane.TODO, run__in=Run.objects.filter(could_not_start | over_budget))
    mine = Card.objects.filter(owner=user, archived_at=None).order_by("-updated_at").values("pk")
    needing = Card.objects.filter(
        Q(pk__in=mine.filter(lane=Lane.REVIEW)[:MAX_ITEMS])
        | Q(pk__in=mine.filter(stuck)[:MAX_ITEMS])
    )
    related = needing.select_related("work", "mode_run", "run__workspace__delivery")
    items = []
    for card in related.only(*SHOWN).order_by("-updated_at")[:MAX_ITEMS]:
        kind, reason = _need_of(card)
        cause = f"{card}:{card.run_id}:{kind}"
        since = (card.run and card.run.ended_at) or card.updated_at
        items.append(
            Item(cause, kind, card.key, card.title, reason, card.get_absolute_url(), since)
        )
    return items


def _need_of(card: Card) -> tuple[str, str]:
    run, delivery = card.run, card.delivery
    if run and run.status == RunStatus.QUEUED:
        return "Paused", run.waiting_for
    if run and run.status in (RunStatus.FAILED, RunStatus.STALLED):
        return run.get_status_display(), run.error
    if delivery and delivery.reason:
        return "Blocked", delivery.reason
    if card.question:
        return "Decide", card.question
    if run and run.read_only:
        return "Review", "The agent has answered."
    unchanged = run and run.outcome == Run.Outcome.NO_CHANGE and not card.has_changes
    return "Review", "The agent changed nothing." if unchanged else "Ready for your review."


def _from_sessions(user: User) -> list[Item]:
    waiting = (
        Q(activity__in=["needs_input", "paused"])
        | Q(quiet=True)
        | Q(expiring=True)
        | Q(unreachable=True)
        | ~Q(control_requested_by=None)
    )
    waiting |= Q(status=Status.PENDING_ADAPTER)
    failed_crabbox = Q(status=Status.FAILED, dismissed=False) & ~Q(command="")
    mine = Session.objects.filter(owner=user, status__in=[*ACTIVE, Status.FAILED])
    needing = Session.objects.filter(
        Q(waiting, status__in=ACTIVE) | failed_crabbox, pk__in=mine.values("pk")
    )
    items = []
    for session in needing.with_related().order_by("-created_at")[:MAX_ITEMS]:
        needs: list[tuple[str, str, datetime | None]] = []
        if session.control_requested_by:
            needs.append(
                (
                    "Control",
                    f"{session.control_requested_by} asks to type.",
                    session.control_requested_at,
                )
            )
        if session.activity == "needs_input":
            needs.append(("Input", "It is waiting for you.", session.asked_at))
        elif session.attention_reason:
            needs.append(
                ("Failed" if session.is_finished else "Attention", session.attention_reason, None)
            )
        for kind, reason, began in needs:
            cause = f"{session}:{kind}:{began.timestamp() if began else ''}"
            url, since = session.get_absolute_url(), began or session.updated_at
            items.append(Item(cause, kind, session.key, session.purpose, reason, url, since))
    return items


def send_notifications() -> None:
    for user in User.objects.filter(is_active=True).exclude(notification_targets=None):
        items = {item.cause: item for item in items_for(user)}
        told = set(user.notices.values_list("cause", flat=True))
        if passed := told - set(items):
            user.notices.filter(cause__in=passed).delete()
        new = [
            item
            for cause, item in items.items()
            if cause not in told and Notice.objects.get_or_create(user=user, cause=cause)[1]
        ]
        if new:
            origin = origin_of(settings.PUBLIC_URL)
            lines = [
                f"{item.key} {item.title}: {item.reason} {origin and origin + item.url}".strip()
                for item in new[:20]
            ]
            title = (
                f"{new[0].kind}: {new[0].key}" if len(new) == 1 else f"{len(new)} things need you"
            )
            deliver_notification.delay(user.pk, f"{settings.LABEL} · {title}", "\n".join(lines))


@shared_task
def deliver_notification(user_id: int, title: str, body: str) -> None:
    notifications.notify(User.objects.get(pk=user_id), title, body)
