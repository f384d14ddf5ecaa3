"""Moving a data directory's database to PostgreSQL, and its stored files to a bucket."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from django.conf import settings
from django.core.files.storage import FileSystemStorage, default_storage
from django.core.management import CommandError
from django.db import DEFAULT_DB_ALIAS, connection, connections

from crabfleet.operations import tables
from crabfleet.operations.stored_files import names_in

OLD = "old"


def move(warn: Callable[[str], None]) -> str:
    """What has moved is renamed, so that nothing goes on using it by mistake."""
    database, archives = (
        settings.DATA_DIR.root / name for name in ("crabfleet.sqlite3", "archives")
    )
    moves: dict[Path, Callable[[], None]] = {}
    if archives.exists() and not isinstance(default_storage, FileSystemStorage):
        moves[archives] = lambda: _move_files(FileSystemStorage(archives))
    if database.exists() and connection.vendor != "sqlite":
        tables.require_empty()
        moves[database] = lambda: _move_database(database, warn)
    if not moves:
        raise CommandError(
            "There is nothing to move. Set DATABASE_URL, CRABFLEET_STORAGE_URL or both to where "
            f"the database and the archives in {settings.DATA_DIR.root} should go."
        )
    for carry_out in moves.values():
        carry_out()
    return "\n".join(
        f"Moved {path.name}. Its old copy is {path.rename(f'{path}.moved')}" for path in moves
    )


def _move_files(source: FileSystemStorage) -> None:
    """A file that is there already is from an earlier try, or was copied by hand and used since."""
    for name in names_in(source):
        is_there = default_storage.exists(name)
        if not is_there or default_storage.get_modified_time(name) < source.get_modified_time(name):
            with source.open(name) as file:
                default_storage.save(name, file)


def _move_database(path: Path, warn: Callable[[str], None]) -> None:
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path, "OPTIONS": {}}
    connections.settings[OLD] = connections.settings[DEFAULT_DB_ALIAS] | sqlite
    source = connections[OLD]
    with tempfile.TemporaryFile(dir=path.parent) as file:
        with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as rows:
            migrations, schema = tables.dump(source, rows)
        last_ids = tables.counters(source, schema)
        source.close()  # Which folds its write-ahead log into the file.
        with ZipFile(file) as rows, tables.loading(rows, migrations, last_ids, warn):
            pass
