"""Making a backup while everything runs.

Each part is read before those that it refers to: rows, reports, workspaces, then the mirrors that
those borrow from. Whatever a part names was written before it, and so is in the backup too.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from django.apps.registry import Apps
from django.conf import settings
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils import timezone

from admin_policy.datadir import DataDir
from admin_policy.text import one_line
from crabfleet.operations import tables
from crabfleet.operations.backup_file import FOLDERS, MANIFEST, REPORTS, STORED, Manifest
from crabfleet.operations.stored_files import names_in
from crabfleet.operations.trees import Packer
from sessions.host.paths import HostFiles, SessionFiles

FOLDER_PATTERNS = ["workspaces/*", "apps/*.git", "mirrors/*.git", "secrets"]
ALREADY_COMPRESSED = (".git", ".gz", ".bundle", ".png", ".jpeg", ".webp")


def back_up(path: Path, warn: Callable[[str], None]) -> str:
    """Returns what is in it, in words."""
    data, source, began = settings.DATA_DIR, connections[DEFAULT_DB_ALIAS], timezone.now()
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as backup:
        migrations, schema = tables.dump(source, backup)
        _add_reports(backup, data)
        folders = _add_folders(backup, data, warn)
        stored = _add_stored_files(backup)
        if not stored and _has_archives(schema, before=began):
            raise CommandError(
                "Storage is empty, though sessions have archives. "
                "Run this with the server's own settings, CRABFLEET_STORAGE_URL among them."
            )
        # Last, so that no later session takes the number, and so the files, of one begun just now.
        last_ids = tables.counters(source, schema)
        manifest = Manifest(
            made_at=began, data_dir=data.root, migrations=migrations, last_ids=last_ids
        )
        backup.compression = ZIP_DEFLATED
        backup.writestr(MANIFEST, manifest.model_dump_json(indent=2))
    workspaces = sum(folder.startswith("workspaces/") for folder in folders)
    return f"database: {source.display_name}\nstored files: {stored}\nworkspaces: {workspaces}"


def _add_reports(backup: ZipFile, data: DataDir) -> None:
    """Of sessions that have ended without web hearing of it, as they do in `crabfleet down`."""
    for key in HostFiles(data).session_ids():
        files = SessionFiles(data, key)
        with suppress(FileNotFoundError):  # It is still running, or web has just heard.
            paths = [files.report, files.outcome, files.job, *files.recording.glob("*.gz")]
            for path, content in [(path, path.read_bytes()) for path in paths]:
                backup.writestr(f"{REPORTS}{key}/{path.relative_to(files.root)}", content)


def _add_folders(backup: ZipFile, data: DataDir, warn: Callable[[str], None]) -> list[str]:
    def leave_out(name: str, why: str) -> None:
        warn(f"Left out {one_line(name.encode(errors='replace').decode(), 200)}: {why}.")

    added = []
    for pattern in FOLDER_PATTERNS:
        for path in sorted(filter(Path.is_dir, data.root.glob(pattern))):
            added.append(folder := str(path.relative_to(data.root)))
            backup.compression = _compression_for(folder)
            with backup.open(f"{FOLDERS}{folder}.tar", "w", force_zip64=True) as output:
                Packer(output, leave_out).pack(data.root, folder)
    return added


def _add_stored_files(backup: ZipFile) -> int:
    count = 0
    for name in names_in(default_storage):
        backup.compression = _compression_for(name)
        with (
            suppress(FileNotFoundError),  # It has just been deleted.
            default_storage.open(name) as file,
            backup.open(STORED + name, "w", force_zip64=True) as output,
        ):
            shutil.copyfileobj(file, output)
            count += 1
    return count


def _has_archives(schema: Apps, before: datetime) -> bool:
    with suppress(LookupError):  # The database is from before there were any.
        archives = schema.get_model("fleet_sessions.Archive").objects
        return bool(archives.filter(is_final=True, updated_at__lt=before).exists())
    return False


def _compression_for(name: str) -> int:
    return ZIP_STORED if name.endswith(ALREADY_COMPRESSED) else ZIP_DEFLATED
