from django.db import models
from django.utils import timezone

from admin_policy.models.users import User


class AuditEvent(models.Model):
    """Who did what. It names objects, and never quotes a prompt or a secret."""

    created_at = models.DateTimeField("time", default=timezone.now, db_index=True)
    actor = models.CharField(max_length=400)
    action = models.CharField(max_length=60, db_index=True)
    target = models.CharField(max_length=400, blank=True)
    detail = models.CharField(max_length=500, blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit log"

    def __str__(self) -> str:
        return f"{self.action} {self.target}"


class Change(models.Model):
    """The change feed: a word to open pages and sockets that they should look again."""

    topic = models.CharField(max_length=60)
    audience = models.ForeignKey(
        User, models.CASCADE, null=True, db_index=False, help_text="Everyone, if empty."
    )
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.topic
