from typing import Self

import psutil
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models


def _at_least(smallest: float) -> list[MinValueValidator | MaxValueValidator]:
    return [MinValueValidator(smallest), MaxValueValidator(10_000_000)]


class SandboxLimits(models.Model):
    """There is one row. A session keeps the limits that it started with."""

    memory_mb = models.PositiveIntegerField(
        "memory, MB",
        null=True,
        blank=True,
        validators=_at_least(128),
        help_text="Files in /tmp count. Empty means half of the machine's memory.",
    )
    processes = models.PositiveIntegerField(
        default=4096, validators=_at_least(64), help_text="Threads count."
    )
    disk_mb = models.PositiveIntegerField(
        "disk, MB", default=20_000, validators=_at_least(10), help_text="Its checkout and home."
    )
    lifetime_hours = models.FloatField(
        default=24, validators=_at_least(0.001), help_text="Extending a session starts it afresh."
    )
    idle_hours = models.FloatField(
        default=4,
        validators=_at_least(0.001),
        help_text="For crabboxes with no input, output or computation.",
    )
    reserve_mb = models.PositiveIntegerField(
        "memory needed to start, MB",
        default=300,
        validators=_at_least(0),
        help_text="Sessions wait while the machine has less than this available.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "sandbox limits"

    def __str__(self) -> str:
        return "Limits for each new session"

    @classmethod
    def current(cls) -> Self:
        return cls.objects.get_or_create(pk=1)[0]

    @property
    def memory_allowed_mb(self) -> int:
        return self.memory_mb or int(psutil.virtual_memory().total) >> 21
