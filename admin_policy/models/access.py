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


class Scope(models.TextChoices):
    """What a device's token is for. A token that a person makes has no scope, and does anything."""

    READ = "fleet:read", "list your sessions and desktops, and open desktops that you control"
    WRITE = "fleet:write", "do all that you can with cards, sessions, repos and keys"
    PUBLISH = "desktop:publish", "publish that machine's desktop to your fleet"


class ApiToken(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=120)
    digest = models.CharField(max_length=64, unique=True)
    issued_under = models.CharField(
        max_length=64, help_text="Its owner's sign-in hash. The token ends when that changes."
    )
    scope = models.CharField(max_length=20, choices=Scope, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class PendingLink(models.Model):
    """Something that waits for a signed-in person to say that it is theirs."""

    link_digest = models.CharField(max_length=64, unique=True)
    address = models.CharField(max_length=120, db_index=True)
    expires_at = models.DateTimeField()

    class Meta:
        abstract = True


class DeviceSignIn(PendingLink):
    device_digest = models.CharField(max_length=64, unique=True)
    client_name = models.CharField(max_length=120)
    scope = models.CharField(max_length=20, choices=Scope)
    approved_by = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    next_poll_at = models.DateTimeField(default=timezone.now)
    collected = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.client_name


class SshLink(PendingLink):
    fingerprint = models.CharField(max_length=120)
    label = models.CharField(max_length=200, blank=True)

    def __str__(self) -> str:
        return self.fingerprint


class SshKey(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="ssh_keys")
    fingerprint = models.CharField(max_length=120, unique=True)
    label = models.CharField(max_length=200, blank=True)
    issued_under = models.CharField(max_length=64, help_text="As for a token.")
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.fingerprint


class FailedSignIn(models.Model):
    method = models.CharField(max_length=20)
    address = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["address", "method", "created_at"])]

    def __str__(self) -> str:
        return f"{self.method} from {self.address}"
