from decimal import Decimal

from django.core.validators import MinValueValidator
from django.db import models

from admin_policy.models import Repo
from sessions.models.sessions import Session


class Usage(models.Model):
    """One reply of the model's, as the gateway counted it."""

    id = models.UUIDField(primary_key=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="usage")
    time = models.DateTimeField(db_index=True)
    model = models.CharField(max_length=120)
    input_tokens = models.PositiveBigIntegerField(help_text="Cached ones included.")
    cached_tokens = models.PositiveBigIntegerField()
    cache_write_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField()
    cost = models.DecimalField(
        max_digits=14,
        decimal_places=8,
        null=True,
        help_text="US dollars. Empty if the price is unknown.",
    )

    def __str__(self) -> str:
        return f"{self.model} at {self.time}"


class DailyUsage(models.Model):
    """The sums of a session's replies on one day, so that a month's need not be read one by one."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    repo = models.ForeignKey(Repo, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField(db_index=True)
    input_tokens = models.PositiveBigIntegerField(default=0)
    cached_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    known_cost = models.DecimalField(max_digits=18, decimal_places=8, default=0)
    unpriced_replies = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "day"], name="one_sum_a_day")]

    def __str__(self) -> str:
        return f"{Session.key_for(self.session_id)} on {self.day}"


def _dollars_per_million() -> "models.DecimalField[Decimal, Decimal]":
    return models.DecimalField(
        max_digits=9,
        decimal_places=4,
        validators=[MinValueValidator(0)],
        help_text="US dollars for a million tokens.",
    )


class ModelPrice(models.Model):
    """For a model that genai-prices does not know, or that costs you something else."""

    model = models.CharField(max_length=120, unique=True)
    input = _dollars_per_million()
    cached_input = _dollars_per_million()
    output = _dollars_per_million()

    def __str__(self) -> str:
        return self.model
