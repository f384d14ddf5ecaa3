"""What is kept about sessions that other systems run, or ask for."""

from django.db import models
from django.utils import timezone

from sessions.models.sessions import Session


class ActionsWork(models.Model):
    """A piece of work that GitHub Actions jobs do. Each job that takes it up registers again."""

    session = models.OneToOneField(
        Session, models.CASCADE, primary_key=True, related_name="actions_work"
    )
    key = models.CharField(max_length=300, unique=True)
    kind = models.CharField(max_length=80)
    state = models.CharField(max_length=20, blank=True)
    phase = models.CharField(max_length=160, blank=True)
    source_url = models.CharField(max_length=1000, blank=True)
    run_url = models.CharField(max_length=1000, blank=True)
    codex_thread_id = models.CharField(max_length=240, blank=True)
    codex_turn_id = models.CharField(max_length=240, blank=True)
    completion_reason = models.CharField(max_length=500, blank=True)
    token_digest = models.CharField(max_length=64, blank=True)
    registered_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.key


class AdapterWorkspace(models.Model):
    """A workspace that a lifecycle adapter has, or may have. Stored before it is asked for."""

    session = models.OneToOneField(
        Session, models.CASCADE, primary_key=True, related_name="adapter"
    )
    base_url = models.CharField(max_length=2000, help_text="No other adapter is asked about it.")
    remote_id = models.CharField(max_length=63, blank=True, help_text="Empty if it is another's.")
    create_pending = models.BooleanField(default=True)
    create_attempts = models.PositiveIntegerField(default=0)
    busy_until = models.DateTimeField(null=True, help_text="A call about it is under way.")
    provider_resource_id = models.CharField(max_length=500, blank=True)
    sealed_attach_url = models.TextField(blank=True)
    capabilities = models.JSONField(default=dict)
    error = models.CharField(max_length=600, blank=True, help_text="Why the last call failed.")
    failure = models.CharField(max_length=600, blank=True, help_text="Why the workspace failed.")
    payload = models.BinaryField(help_text="Every attempt to create it sends these bytes.")

    def __str__(self) -> str:
        return self.remote_id


class ServiceRequest(models.Model):
    """A service's own id for a session that it asked for, so that asking again makes no second."""

    service = models.CharField(max_length=20)
    request_id = models.CharField(max_length=200)
    digest = models.CharField(max_length=64)
    session = models.ForeignKey(Session, models.PROTECT, null=True, related_name="+")
    claimed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["service", "request_id"], name="each_request_once")
        ]

    def __str__(self) -> str:
        return self.request_id
