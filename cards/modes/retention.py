"""Which of the modes' checkouts retention may remove. Saved commits are never removed."""

from typing import Any

from django.db.models import F, Q, QuerySet

from cards.models import Lane, Run, Turn
from sessions.models import Session

RESUMABLE = Q(card__mode_run=F("mode_run"), card__archived_at=None) & ~Q(card__lane=Lane.DONE)


def needed() -> QuerySet[Any, Any]:
    """An open card's mode can go on, with its conversations."""
    return Turn.objects.filter(RESUMABLE).values("workspace")


def spare() -> QuerySet[Any, Any]:
    """They did not become a card's work, and all that they hold was saved."""
    doubtful = Session.objects.filter(
        Q(saved_work=None, started_at__isnull=False)
        | Q(saved_work__note__gt="")
        | Q(checkpoints__isnull=False)
    )
    results = Run.objects.filter(step=0, workspace__isnull=False)
    turns = Turn.objects.exclude(workspace__in=doubtful.values("workspace"))
    return turns.exclude(workspace__in=results.values("workspace")).values("workspace")
