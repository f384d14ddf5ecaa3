"""Rotating the key that encrypts credentials, while they are in use."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.apps.registry import Apps
from django.conf import settings
from django.core.management import CommandError
from django.db.models import QuerySet

from admin_policy import encryption
from admin_policy.audit import record_audit
from admin_policy.errors import Unavailable
from crabfleet import environment
from sessions.models import Machine

VARIABLE = "CRABBOX_TOKEN_ENCRYPTION_KEY"


@dataclass(frozen=True)
class Sealed:
    unchanged_row: QuerySet[Any]
    field: str
    value: str

    def is_readable(self) -> bool:
        try:
            encryption.unseal(self.value)
        except Unavailable:
            return False
        return True

    def seal_again(self) -> None:
        """Unless someone has replaced it meanwhile."""
        self.unchanged_row.update(**{self.field: encryption.seal(encryption.unseal(self.value))})


def sealed_values(schema: Apps = apps) -> Iterator[Sealed]:
    for model in schema.get_models():
        for name in (each.name for each in model._meta.fields if each.name.startswith("sealed_")):
            rows = model._base_manager
            for pk, value in rows.filter(**{f"{name}__gt": ""}).values_list("pk", name):
                yield Sealed(rows.filter(pk=pk, **{name: value}), name, value)


def count_unreadable(schema: Apps) -> int:
    return sum(not each.is_readable() for each in sealed_values(schema))


def rotate() -> str:
    """Safe to cut short and repeat: the keys that are replaced go on opening what they sealed."""
    readable = [each.is_readable() for each in sealed_values()]
    if readable and not any(readable):
        raise CommandError(
            f"No key here opens the stored credentials. Set {VARIABLE} as the server has it, "
            "and CRABFLEET_SPARE_ENCRYPTION_KEY to the key before it."
        )
    news = [] if environment.text(VARIABLE) else [_replace_stored_key()]
    count = 0
    # A request that began before the change may yet write what it sealed with the old key.
    while stale := [
        each
        for each in sealed_values()
        if not encryption.is_current(each.value) and each.is_readable()
    ]:
        for each in stale:
            each.seal_again()
        count += len(stale)
    record_audit("encryption.rotated", actor=None, detail=f"{count} sealed again")
    news.append(f"Credentials encrypted again: {count}. None is left under an old key.")
    if lost := readable.count(False):
        news[-1] = f"Credentials encrypted again: {count}. Left, as no key here opens them: {lost}."
    return "\n".join(news)


def _replace_stored_key() -> str:
    if Machine.objects.exclude(pk=settings.MACHINE_ID).exists():
        raise CommandError(
            "Other machines would not get a key that is made here. "
            f"Set a new {VARIABLE} on each, as docs/encryption-key.md describes."
        )
    settings.DATA_DIR.replace_encryption_key(secrets.token_urlsafe(48))
    return "The data directory has a new key."
