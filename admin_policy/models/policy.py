"""What an owner sets for the whole deployment."""

from typing import Self

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from admin_policy.encryption import unseal
from admin_policy.models.users import User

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
    """A key. A person's own wins over the deployment's, and that wins over the environment's."""

    class Kind(models.TextChoices):
        OPENAI = "OPENAI_API_KEY", "OpenAI API key"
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
