"""The database as lines of JSON, which are the same whichever database they came from.

Both directions use the models as the recorded migrations leave them, and not as the code has
them now. So a later release loads an old backup at its own version, and then migrates it.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from zipfile import ZipFile

from django.apps.registry import Apps
from django.core.management import CommandError
from django.db import connection, models, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from admin_policy.models import User

Model = type[models.Model]
Field = models.Field[Any, Any]
Migrations = list[tuple[str, str]]

ROWS_AT_ONCE = 200  # A prompt may be a megabyte.
BEGIN_SNAPSHOT = {
    "sqlite": "BEGIN DEFERRED",
    "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
}
NO_TIME_LIMITS = "SET idle_in_transaction_session_timeout = 0; SET statement_timeout = 0"
READ_COUNTER = {
    "sqlite": "SELECT max(seq) FROM sqlite_sequence WHERE name = %(table)s",
    "postgresql": "SELECT pg_sequence_last_value(pg_get_serial_sequence(%(table)s, %(column)s))",
}
SET_COUNTER = {
    "sqlite": [
        "DELETE FROM sqlite_sequence WHERE name = %(table)s",
        "INSERT INTO sqlite_sequence VALUES (%(table)s, %(last)s)",
    ],
    "postgresql": ["SELECT setval(pg_get_serial_sequence(%(table)s, %(column)s), %(last)s)"],
}


def dump(source: BaseDatabaseWrapper, backup: ZipFile) -> tuple[Migrations, Apps]:
    """Every table as it stood at one moment."""
    with _snapshot(source):
        loader = MigrationLoader(source)
        applied = sorted(key for key in loader.applied_migrations if key[0] in loader.migrated_apps)
        if not any(app == User._meta.app_label for app, _ in applied):
            raise CommandError(
                f"{source.settings_dict['NAME']} holds no fleet. "
                "Run this with the server's own settings, DATABASE_URL among them."
            )
        require_known(applied, "The database")
        schema = loader.project_state([key for key in applied if key in loader.graph.nodes]).apps
        for model in _models(schema):
            names = [field.attname for field in _fields(model)]
            rows = model._base_manager.using(source.alias).order_by("pk").values_list(*names)
            with backup.open(_member(model), "w", force_zip64=True) as output:
                output.write(_line(names))
                output.writelines(map(_line, rows.iterator(ROWS_AT_ONCE)))
    return applied, schema


def counters(source: BaseDatabaseWrapper, schema: Apps) -> dict[str, int]:
    """The last id that each table gave out. That of a deleted card must not be given again."""
    found = {}
    with source.cursor() as cursor:
        for model in _counted(schema):
            cursor.execute(READ_COUNTER[source.vendor], _counter_of(model))
            found[model._meta.label_lower] = cursor.fetchone()[0] or 0
    return found


def require_known(migrations: Migrations, subject: str) -> None:
    if set(migrations) - MigrationLoader(None).disk_migrations.keys():
        raise CommandError(f"{subject} is from a later Crabfleet than this one. Upgrade first.")


def require_empty() -> None:
    if connection.introspection.table_names():
        raise CommandError(
            f"The database {connection.settings_dict['NAME']} already has tables, "
            "and nothing is overwritten. Name an empty one in DATABASE_URL."
        )


@contextmanager
def loading(
    backup: ZipFile, migrations: Migrations, last_ids: dict[str, int], warn: Callable[[str], None]
) -> Iterator[Apps]:
    """Fill the empty database. The caller may amend the rows before they are committed."""
    is_postgresql = connection.vendor == "postgresql"
    # SQLite cannot migrate inside a transaction, but a file that is half made is easily removed.
    with transaction.atomic() if is_postgresql else nullcontext(), connection.cursor() as cursor:
        if is_postgresql:
            cursor.execute(NO_TIME_LIMITS)
        executor = MigrationExecutor(connection)
        everything = executor.migration_plan(executor.loader.graph.leaf_nodes())
        plan = [step for step in everything if (step[0].app_label, step[0].name) in migrations]
        schema = executor.migrate([], plan).apps
        if is_postgresql:  # Migrating has made some of them immediate.
            cursor.execute("SET CONSTRAINTS ALL DEFERRED")
        with transaction.atomic():
            for model in _models(schema):
                _load(backup, model, warn)
            for model in _counted(schema):
                highest = model._base_manager.aggregate(id=models.Max("pk"))["id"] or 0
                if last := max(highest, last_ids[model._meta.label_lower]):
                    for statement in SET_COUNTER[connection.vendor]:
                        cursor.execute(statement, _counter_of(model) | {"last": last})
            yield schema


@contextmanager
def _snapshot(source: BaseDatabaseWrapper) -> Iterator[None]:
    """Not `atomic`, which would make every writer wait."""
    with source.cursor() as cursor:
        if source.vendor == "postgresql":
            cursor.execute(NO_TIME_LIMITS)
        cursor.execute(BEGIN_SNAPSHOT[source.vendor])
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _load(backup: ZipFile, model: Model, warn: Callable[[str], None]) -> None:
    """By plain SQL, since saving a model would set its `auto_now` times."""
    quote = connection.ops.quote_name
    table, by_name = quote(model._meta.db_table), {each.attname: each for each in _fields(model)}

    def parameters(row: list[Any]) -> list[Any]:
        fitted = row if connection.vendor == "sqlite" else list(map(_fitted, fields, row))
        for field, before, after in zip(fields, row, fitted, strict=True):
            if after is not before and after != before:
                which = row[fields.index(model._meta.pk)]
                warn(f"{field} of row {which} was cut down to what PostgreSQL can hold.")
        return list(map(_parameter, fields, fitted))

    with backup.open(_member(model)) as lines, connection.cursor() as cursor:
        fields = [by_name[name] for name in json.loads(next(lines))]
        columns = ", ".join(quote(str(field.column)) for field in fields)
        cursor.execute(f"DELETE FROM {table}")  # A migration may have added rows.
        cursor.executemany(
            f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})",
            (parameters(json.loads(line)) for line in lines),  # type: ignore[arg-type]
        )


def _parameter(field: Field, value: Any) -> Any:
    if value is None and isinstance(field, models.JSONField) and not field.null:
        return field.get_db_prep_value(None, connection)  # JSON's null, and not SQL's.
    return field.get_db_prep_save(None if value is None else field.to_python(value), connection)


def _fitted(field: Field, value: Any) -> Any:
    """SQLite lets in NUL, text past its column's length, and numbers past their type's range."""
    if isinstance(field, models.IntegerField) and value is not None:
        lowest, highest = connection.ops.integer_field_range(field.get_internal_type())
        return min(max(value, lowest), highest)
    if isinstance(field, models.CharField) and value:
        return _storable(value)[: field.max_length]
    return _storable(value)


def _storable(value: Any) -> Any:
    match value:
        case str():
            return value.replace("\0", "\ufffd").encode(errors="replace").decode()
        case list():
            return [_storable(each) for each in value]
        case dict():
            return {_storable(key): _storable(each) for key, each in value.items()}
    return value


def _line(row: object) -> bytes:
    return json.dumps(row, default=_as_text).encode() + b"\n"


def _as_text(value: object) -> str:
    """What each field's `to_python` reads. Django's own encoder drops microseconds."""
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


def _models(schema: Apps) -> list[Model]:
    return [
        model for model in schema.get_models(include_auto_created=True) if not model._meta.proxy
    ]


def _counted(schema: Apps) -> list[Model]:
    return [model for model in _models(schema) if model._meta.auto_field]


def _counter_of(model: Model) -> dict[str, Any]:
    return {"table": model._meta.db_table, "column": model._meta.pk.column}


def _fields(model: Model) -> list[Field]:
    return [field for field in model._meta.local_concrete_fields if not field.generated]


def _member(model: Model) -> str:
    return f"database/{model._meta.label_lower}.jsonl"
