from datetime import timedelta
from functools import cached_property

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now

from admin_policy.models import Repo

# A host reports every five seconds.
LOST_AFTER = timedelta(seconds=20)


class MachineQuerySet(models.QuerySet["Machine"]):
    def silent(self) -> "MachineQuerySet":
        """By the database's clock, since those of the machines may differ."""
        long_ago = Now() - LOST_AFTER
        never_came = Q(heard_at=None, joined_at__lt=long_ago) & ~Q(address="")
        return self.filter(Q(heard_at__lt=long_ago) | never_came)


class Machine(models.Model):
    """One data directory, with its host. Every server is one, and so is each that has joined."""

    id = models.UUIDField(primary_key=True)
    name = models.CharField(max_length=100)
    address = models.CharField(max_length=300, blank=True, help_text="Empty while it is alone.")
    certificate = models.TextField(blank=True)
    sealed_token = models.TextField(blank=True, help_text="Its host admits those who know it.")
    fingerprints = models.JSONField(default=dict, help_text="Of the settings that all must share.")
    runs_sandboxes = models.BooleanField(default=True)
    local_repos = models.ManyToManyField(Repo, related_name="+", help_text="Paths on its disk.")
    joined_at = models.DateTimeField(auto_now_add=True)

    max_sessions = models.PositiveIntegerField(
        "most sessions", null=True, blank=True, help_text="Empty leaves it to its memory."
    )
    is_draining = models.BooleanField(default=False)
    work_to_copy = models.PositiveBigIntegerField(
        default=0, help_text="Saved work up to this id is from when it was alone, and has no copy."
    )

    cores = models.PositiveIntegerField(default=1)
    load = models.FloatField(default=0)
    memory_free_mb = models.PositiveIntegerField(null=True)
    disk_free_mb = models.PositiveIntegerField(null=True)
    obstacle = models.TextField(blank=True, help_text="Why it cannot make a sandbox.")
    heard_at = models.DateTimeField(null=True)
    heard_since = models.DateTimeField(null=True, help_text="Without a gap.")
    is_lost = models.BooleanField(default=False)

    objects = MachineQuerySet.as_manager()

    class Meta:
        ordering = ["joined_at"]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def session_count(self) -> int:
        return self.sessions.filter(stopped_at=None).count()

    @property
    def is_here(self) -> bool:
        return self.pk == settings.MACHINE_ID

    @property
    def queue(self) -> str:
        return str(settings.CELERY_TASK_DEFAULT_QUEUE) if not self.address else self.pk.hex
