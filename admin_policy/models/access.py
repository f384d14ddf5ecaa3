"""Who may enter, and with what."""

from django.db import models
from django.utils import timezone

from admin_policy.models.users import Role, User


class AllowEntry(models.Model):
    value = models.CharField("entry", max_length=320, unique=True)
    role = models.CharField(max_length=20, choices=Role, default=Role.MAINTAINER)
    account = models.ForeignKey(
        User,
        models.CASCADE,
        null=True,
        editable=False,
        related_name="+",
        verbose_name="held by",
        help_text="A login's entry stays with the first GitHub account that used it.",
    )
    created_at = models.DateTimeField("added", default=timezone.now, editable=False)

    class Meta:
        ordering = ["value"]
        verbose_name = "allowlist entry"
        verbose_name_plural = "allowlist"

    def __str__(self) -> str:
        return self.value


class ApiToken(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=80)
    digest = models.CharField(max_length=64, unique=True)
    issued_under = models.CharField(
        max_length=64, help_text="Its owner's sign-in hash. The token ends when that changes."
    )
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class FailedSignIn(models.Model):
    method = models.CharField(max_length=20)
    address = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["address", "method", "created_at"])]

    def __str__(self) -> str:
        return f"{self.method} from {self.address}"
