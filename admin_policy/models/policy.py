"""What an owner sets for the whole deployment."""

from decimal import Decimal
from ipaddress import ip_network
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from admin_policy.encryption import unseal
from admin_policy.models.users import User

MIN_CAP, DEFAULT_CAP, MAX_CAP = 1, 20, 200


def _budget(scope: str) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        max_digits=9,
        decimal_places=2,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text=f"US dollars. {scope} Work pauses when it is spent; empty means no limit.",
    )


def _networks(text: str) -> list[str]:
    return [str(ip_network(each, strict=False)) for each in text.replace(",", " ").split()]


def _validate_networks(text: str) -> None:
    try:
        _networks(text)
    except ValueError as error:
        raise ValidationError(str(error)) from error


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
        help_text="How long an ended session's history and files are kept. "
        "Work that was never pushed is not removed.",
    )
    merge = models.CharField(
        max_length=20,
        choices=Merge,
        default=Merge.GUARDED,
        help_text="Guarded merges by itself unless CRABBOX.md or CI configuration changes. "
        "Maintainers waits for a click. Disabled never merges.",
    )
    model = models.CharField(
        max_length=120, blank=True, help_text="Codex's model, unless one is chosen. May be empty."
    )

    repair_rounds = models.PositiveSmallIntegerField(
        default=3,
        validators=[MaxValueValidator(20)],
        help_text="How often failures go back to an agent before a person is asked.",
    )
    card_budget = _budget("For each card that has none of its own.")
    daily_budget = _budget("For each person, from midnight UTC.")
    notification_networks = models.CharField(
        max_length=1000,
        blank=True,
        validators=[_validate_networks],
        help_text="Private addresses that notification URLs may reach, such as 10.0.5.0/24.",
    )

    class Meta:
        verbose_name_plural = "policy"

    def __str__(self) -> str:
        return "Deployment policy"

    def allowed_networks(self) -> list[str]:
        return _networks(self.notification_networks)

    @classmethod
    def current(cls, *, lock: bool = False) -> Self:
        rows = cls.objects.select_for_update() if lock else cls.objects.all()
        return rows.get_or_create(pk=1)[0]


class Credential(models.Model):
    """A key. A person's own wins over the deployment's, and that wins over the environment's."""

    class Kind(models.TextChoices):
        OPENAI = "OPENAI_API_KEY", "OpenAI API key"
        ANTHROPIC = "ANTHROPIC_API_KEY", "Anthropic API key"
        GEMINI = "GEMINI_API_KEY", "Gemini API key"
        GITHUB = "GITHUB_TOKEN", "GitHub token"

    owner = models.ForeignKey(
        User,
        models.CASCADE,
        null=True,
        editable=False,
        related_name="credentials",
        help_text="Empty for the whole deployment's.",
    )
    kind = models.CharField(max_length=40, choices=Kind, default=Kind.OPENAI)
    sealed_secret = models.TextField(editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["owner", "kind"], name="one_key_of_a_kind_per_person"),
            models.UniqueConstraint(
                fields=["kind"], condition=Q(owner=None), name="one_shared_key_of_a_kind"
            ),
        ]

    def __str__(self) -> str:
        return self.get_kind_display()

    @classmethod
    def value_of(cls, kind: Kind, user: User | None = None) -> str:
        stored = cls._usable_by(kind, user).order_by(F("owner").asc(nulls_last=True)).first()
        return unseal(stored.sealed_secret) if stored else str(getattr(settings, kind.value))

    @classmethod
    def is_set(cls, kind: Kind, user: User | None = None) -> bool:
        return bool(getattr(settings, kind.value)) or cls._usable_by(kind, user).exists()

    @classmethod
    def _usable_by(cls, kind: Kind, user: User | None) -> models.QuerySet["Credential"]:
        return cls.objects.filter(Q(owner=None) | Q(owner=user), kind=kind)


class Reconciliation(models.Model):
    """When the reconciler last ran. There is one row."""

    last_run_at = models.DateTimeField("last run", default=timezone.now)
    awake_since = models.DateTimeField(
        default=timezone.now, help_text="It has run every minute since this time."
    )

    unfinished_sessions = models.PositiveIntegerField("sessions checked", default=0)

    class Meta:
        verbose_name = verbose_name_plural = "reconciler"

    def __str__(self) -> str:
        return "Reconciler"


class SharedSecret(models.Model):
    """One of the data directory's secrets, as all the machines of a fleet have it."""

    name = models.CharField(max_length=40, primary_key=True)
    sealed_value = models.TextField()

    def __str__(self) -> str:
        return self.name
