"""What an owner sets for the whole deployment."""

from typing import Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from admin_policy.encryption import unseal

MIN_CAP, DEFAULT_CAP, MAX_CAP = 1, 20, 200


class Policy(models.Model):
    """There is one row."""

    class Retention(models.TextChoices):
        DAYS_14 = "14", "14 days"
        DAYS_30 = "30", "30 days"
        DAYS_60 = "60", "60 days"

    class Merge(models.TextChoices):
        GUARDED = "guarded"
        MAINTAINERS = "maintainers"
        DISABLED = "disabled"

    cap = models.PositiveSmallIntegerField(
        default=DEFAULT_CAP,
        validators=[MinValueValidator(MIN_CAP), MaxValueValidator(MAX_CAP)],
        help_text="How many cards' agents may work at once. Further cards wait in Todo.",
    )
    retention = models.CharField(
        max_length=3,
        choices=Retention,
        default=Retention.DAYS_30,
        help_text="Recorded only: Crabfleet does not remove old work.",
    )
    merge = models.CharField(
        max_length=20,
        choices=Merge,
        default=Merge.GUARDED,
        help_text="Recorded only: approving a card pushes its branch, and never merges.",
    )
    model = models.CharField(
        max_length=120, blank=True, help_text="The model for new sessions. Empty lets Codex choose."
    )

    class Meta:
        verbose_name_plural = "policy"

    def __str__(self) -> str:
        return "Deployment policy"

    @classmethod
    def current(cls, *, lock: bool = False) -> Self:
        rows = cls.objects.select_for_update() if lock else cls.objects.all()
        return rows.get_or_create(pk=1)[0]


class Credential(models.Model):
    """A key for the whole deployment. One entered here wins over the environment's."""

    class Kind(models.TextChoices):
        OPENAI = "OPENAI_API_KEY", "OpenAI API key"
        GITHUB = "GITHUB_TOKEN", "GitHub token"

    kind = models.CharField(max_length=40, choices=Kind, unique=True, default=Kind.OPENAI)
    sealed_secret = models.TextField(editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.get_kind_display()

    @classmethod
    def value_of(cls, kind: Kind) -> str:
        stored = cls.objects.filter(kind=kind).first()
        return unseal(stored.sealed_secret) if stored else str(getattr(settings, kind.value))

    @classmethod
    def is_set(cls, kind: Kind) -> bool:
        return bool(getattr(settings, kind.value)) or cls.objects.filter(kind=kind).exists()


class Reconciliation(models.Model):
    """When the reconciler last ran. There is one row."""

    last_run_at = models.DateTimeField(default=timezone.now)
    awake_since = models.DateTimeField(
        default=timezone.now, help_text="It has run every minute since this time."
    )

    def __str__(self) -> str:
        return "Reconciler"
