from django.db import models
from django.db.models import Q
from django.utils import timezone

from admin_policy.models import Event
from sessions.models.sessions import Session


class SessionEvent(Event):
    session = models.ForeignKey(Session, models.CASCADE, related_name="events")
    key = models.CharField(max_length=240, blank=True, help_text="Set for a structured event.")
    type = models.CharField(max_length=120, default="message")
    payload = models.JSONField(null=True)
    size = models.PositiveIntegerField(default=0, help_text="Of a structured event, in bytes.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["session", "key"], condition=~Q(key=""), name="one_event_per_key"
            )
        ]


class Archive(models.Model):
    """A session's events, transcript and summary, as they were last written to storage."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True)
    event_count = models.PositiveIntegerField(default=0)
    is_final = models.BooleanField(default=False)
    writing_until = models.DateTimeField(null=True, help_text="One process at a time writes.")
    archived_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"the archive of {Session.key_for(self.session_id)}"


class Checkpoint(models.Model):
    """A workspace's files and HEAD at one moment. The bundle is in storage."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="checkpoints")
    stored_as = models.CharField(max_length=200)
    note = models.CharField(max_length=200, blank=True)
    size = models.PositiveBigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        return f"cp-{self.pk}"
