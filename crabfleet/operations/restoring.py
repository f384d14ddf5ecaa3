"""Filling an empty data directory, storage and database from a backup.

The database comes last, and all at once, so a restore that was cut short never looks finished.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZipFile

from django.apps.registry import Apps
from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.db.models import Value
from django.db.models.functions import Replace

from admin_policy.datadir import DataDir
from crabfleet.operations import backup_file, keys, tables, trees
from crabfleet.operations.backup_file import FOLDERS, REPORTS, STORED, members_under
from crabfleet.operations.stored_files import names_in


def restore(path: Path, warn: Callable[[str], None]) -> str:
    data = settings.DATA_DIR
    tables.require_empty()
    if any(names_in(default_storage)):
        raise CommandError(
            "Storage already has files, and nothing is overwritten. "
            "Name an empty bucket, or a new prefix, in CRABFLEET_STORAGE_URL."
        )
    with backup_file.checked(path) as (backup, manifest):
        _unpack_folders(backup, data)
        with _storing(backup):
            os.sync()
            with tables.loading(backup, manifest.migrations, manifest.last_ids, warn) as schema:
                _follow_apps(schema, manifest.data_dir, data.root)
                if unreadable := keys.count_unreadable(schema):
                    warn(
                        f"Credentials that no key here opens: {unreadable}. Set "
                        "CRABBOX_TOKEN_ENCRYPTION_KEY as it was, or enter them again."
                    )
    return f"Restored the fleet as it was at {manifest.made_at:%Y-%m-%d %H:%M} UTC."


def _unpack_folders(backup: ZipFile, data: DataDir) -> None:
    shutil.rmtree(data.root / "secrets")  # Loading the settings has just made them.
    for name, member in members_under(backup, FOLDERS).items():
        folder = name.removesuffix(".tar")
        *parents, _ = folder.split("/")
        if parents not in (["workspaces"], ["apps"], ["mirrors"]) and folder != "secrets":
            raise CommandError(f"The backup holds {member!r}, which Crabfleet never writes.")
        for parent in parents:
            data.folder(parent)
        with backup.open(member) as stream:
            trees.unpack(stream, data.root, folder)
    for member in members_under(backup, REPORTS).values():
        backup.extract(member, data.root)


@contextmanager
def _storing(backup: ZipFile) -> Iterator[None]:
    """After a failure storage is emptied again, so that the restore can be repeated."""
    stored = []
    try:
        for name, member in members_under(backup, STORED).items():
            with backup.open(member) as content:
                stored.append(default_storage.save(name, File(content)))
        yield
    except BaseException:
        with suppress(OSError):
            for name in stored:
                default_storage.delete(name)
        raise


def _follow_apps(schema: Apps, old_root: Path, new_root: Path) -> None:
    """A Forge's repo is known by its path."""
    old, new = f"{old_root}/apps/", f"{new_root}/apps/"
    apps = schema.get_model("admin_policy.Repo").objects.filter(clone_url__startswith=old)
    apps.update(clone_url=Replace("clone_url", Value(old), Value(new)))
