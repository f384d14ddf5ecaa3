"""What cards and sessions have in common."""

import re
from typing import ClassVar

from django.db import models
from django.utils import timezone

FIRST_NUMBER = 101


class Numbered(models.Model):
    """Known to people by a key such as CY-101, which is derived from the primary key."""

    KEY_PREFIX: ClassVar[str]

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        return self.key_for(self.pk)

    @classmethod
    def key_for(cls, pk: int) -> str:
        return f"{cls.KEY_PREFIX}-{pk + FIRST_NUMBER - 1}"

    @classmethod
    def pk_for(cls, key: str) -> int:
        """For text that is no key this is 0, which matches no row."""
        match = re.fullmatch(rf"{cls.KEY_PREFIX}-([0-9]{{1,12}})", key.strip(), re.IGNORECASE)
        return int(match[1]) - FIRST_NUMBER + 1 if match else 0

    @classmethod
    def pk_meant_by(cls, typed: str) -> int:
        """Where only one kind can be meant, people also type the bare number."""
        return cls.pk_for(typed) or cls.pk_for(f"{cls.KEY_PREFIX}-{typed}")


class Event(models.Model):
    """One line of a card's or a session's history."""

    IN_LOGS = 80

    actor = models.CharField(max_length=320)
    message = models.CharField(max_length=1000)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.created_at:%H:%M:%S} {self.message}"
