from datetime import datetime
from typing import TYPE_CHECKING

from django.db import models
from django.db.models import Q
from django.utils import timezone

from cards.models.cards import Card
from sessions.models import Session, Workspace

if TYPE_CHECKING:
    from cards.models.delivery import Delivery


class RunStatus(models.TextChoices):
    QUEUED = "queued"
    LEASING = "leasing", "Starting"
    RUNNING = "running"
    REVIEW = "review"
    COMPLETED = "completed"
    FAILED = "failed"
    STALLED = "stalled"
    CANCELED = "canceled", "Stopped"


AT_WORK = (RunStatus.LEASING, RunStatus.RUNNING)
ACTIVE = (RunStatus.QUEUED, *AT_WORK)


class Run(models.Model):
    """One attempt at a card. A follow-up is a new attempt in the same workspace."""

    class Outcome(models.TextChoices):
        CHANGED = "changed"
        NO_CHANGE = "no_change"
        UNKNOWN = "unknown"  # It ran on an adapter.
        FAILED = "failed"
        STOPPED = "stopped"
        PAUSED = "paused"

    card = models.ForeignKey(Card, models.CASCADE, related_name="runs")
    attempt = models.PositiveIntegerField()
    step = models.PositiveIntegerField(default=0, help_text="Above 0, it is a turn in a mode.")
    workflow = models.CharField(max_length=60, blank=True)
    read_only = models.BooleanField(default=False)
    workspace = models.ForeignKey(Workspace, models.PROTECT, null=True, related_name="+")
    session = models.OneToOneField(Session, models.PROTECT, null=True, related_name="run")
    status = models.CharField(max_length=20, choices=RunStatus, default=RunStatus.QUEUED)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    runtime = models.CharField(max_length=20)
    selection_reason = models.CharField(max_length=120)
    operator = models.CharField(max_length=400, blank=True, help_text="Who has taken it over.")
    error = models.CharField(max_length=2000, blank=True)
    waiting_for = models.CharField(max_length=1000, blank=True, help_text="Other than a free slot.")
    paused = models.BooleanField(default=False, help_text="By a budget or a usage limit.")
    not_before = models.DateTimeField(null=True)

    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)
    pulsed_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    asked = models.JSONField(default=list, help_text="Commands that wait for a person's leave.")
    summary = models.TextField(blank=True, help_text="The agent's last message.")
    message = models.TextField(blank=True, help_text="The follow-up that it answers, if any.")

    class Meta:
        indexes = [models.Index(fields=["status"])]
        constraints = [
            models.UniqueConstraint(fields=["card", "attempt", "step"], name="one_run_per_step"),
            models.UniqueConstraint(
                fields=["card"],
                condition=Q(status__in=ACTIVE, step=0),
                name="one_active_run_per_card",
            ),
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        attempt = f"{Card.key_for(self.card_id)}-R{self.attempt}"
        return f"{attempt}.{self.step}" if self.step else attempt

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def ended_early(self) -> bool:
        return self.outcome in (self.Outcome.FAILED, self.Outcome.STOPPED)

    @property
    def delivery(self) -> "Delivery | None":
        return getattr(self.workspace, "delivery", None)

    @property
    def needs_sandbox(self) -> bool:
        """It has terms that no adapter could be held to."""
        return bool(self.step or self.read_only or self.card.profile != Card.Profile.STANDARD)

    @property
    def heartbeat_at(self) -> datetime:
        """Its keeper beats while the agent lives. The `pulse` action counts too."""
        beat = self.session and self.session.heartbeat_at
        return max(beat, self.pulsed_at) if beat else self.pulsed_at
