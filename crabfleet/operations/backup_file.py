"""The file that a backup is: a zip, with a checksum for each member. docs/backups.md has it."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile, ZipFile

from django.core.management import CommandError
from pydantic import BaseModel, ValidationError

from crabfleet.operations import tables

MANIFEST, STORED, FOLDERS, REPORTS = "manifest.json", "stored/", "folders/", "sessions/"


class Manifest(BaseModel):
    format: Literal[1] = 1
    made_at: datetime
    data_dir: Path
    migrations: tables.Migrations
    last_ids: dict[str, int]


@contextmanager
def checked(path: Path) -> Iterator[tuple[ZipFile, Manifest]]:
    """Opens it, once every byte has been read and found to be as it was written."""
    with path.open("rb") as file:
        try:
            backup = ZipFile(file)
            manifest = Manifest.model_validate_json(backup.read(MANIFEST))
            tables.require_known(manifest.migrations, str(path))
            damaged = backup.testzip()
        except (BadZipFile, KeyError, EOFError, zlib.error) as error:
            raise CommandError(f"{path} is damaged, cut short, or no Crabfleet backup.") from error
        except ValidationError as error:
            raise CommandError(f"{path} is no backup that this Crabfleet can read.") from error
        if damaged:
            raise CommandError(f"{path} is damaged, in {damaged}.")
        yield backup, manifest


def members_under(backup: ZipFile, prefix: str) -> dict[str, str]:
    """By their names without the prefix."""
    found = {
        name.removeprefix(prefix): name for name in backup.namelist() if name.startswith(prefix)
    }
    for name in found:
        if {"", ".", ".."} & set(name.split("/")):
            raise CommandError(f"The backup holds {prefix + name!r}, which Crabfleet never writes.")
    return found
