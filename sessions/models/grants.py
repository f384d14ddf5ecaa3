from django.db import models
from django.utils import timezone

from admin_policy.models import User


class GrantQuerySet(models.QuerySet["Grant"]):
    def unexpired(self) -> "GrantQuerySet":
        return self.filter(expires_at__gt=timezone.now())


class Grant(models.Model):
    """One person's access to someone else's session, for a time."""

    class Role(models.TextChoices):
        VIEWER = "viewer", "Can watch"
        CONTROLLER = "controller", "Can type"

    session = models.ForeignKey("Session", models.CASCADE, related_name="grants", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    role = models.CharField(max_length=20, choices=Role)
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)
    expires_at = models.DateTimeField()

    objects = GrantQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "user"], name="one_grant_per_person")
        ]

    def __str__(self) -> str:
        return f"{self.user} as {self.role}"

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= timezone.now()
