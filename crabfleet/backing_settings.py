"""Settings for the database, the broker and storage: in the data directory, or shared."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from admin_policy.datadir import DataDir
from crabfleet import environment as env

# A connection to a machine that has vanished fails within seconds, where TCP would take minutes.
POSTGRESQL_OPTIONS = {
    "application_name": "crabfleet",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
POOL = {"min_size": 1, "max_size": 20, "max_idle": 60, "timeout": 10, "reconnect_timeout": 5}
REDIS_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 5}


def database_url() -> str:
    expected = "a URL such as postgres://user:password@host/name"
    return env.text("DATABASE_URL", pattern=r"postgres(ql)?://\S+", expected=expected)


def redis_url() -> str:
    expected = "a URL such as redis://:password@host:6379/0"
    return env.text("REDIS_URL", pattern=r"rediss?://[^\s/]+(/\d*)?(\?\S*)?", expected=expected)


def storage_url() -> str:
    pattern = r"s3://[\w.-]+(/\S*)?"
    return env.text("CRABFLEET_STORAGE_URL", pattern=pattern, expected="s3://bucket/prefix")


def database(data: DataDir) -> dict[str, Any]:
    if url := database_url():
        return _postgresql(url)
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": data.root / "crabfleet.sqlite3",
        "OPTIONS": {
            # A transaction that takes the write lock at once can wait for it; one that takes it
            # halfway fails instead.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }


def _postgresql(url: str) -> dict[str, Any]:
    from psycopg import ProgrammingError, conninfo  # Slow to import.

    try:
        parts = conninfo.conninfo_to_dict(url)
    except ProgrammingError:
        # Its message would show the password.
        raise env.BadSetting("DATABASE_URL", "is not a URL that PostgreSQL understands") from None
    if "dbname" not in parts:
        raise env.BadSetting("DATABASE_URL", "must end with the name of a database")
    return {
        "ENGINE": "crabfleet.postgresql",
        "NAME": parts.pop("dbname"),
        **{name.upper(): parts.pop(name, "") for name in ("user", "password", "host", "port")},
        "OPTIONS": POSTGRESQL_OPTIONS | parts | {"pool": POOL},
        "CONN_HEALTH_CHECKS": True,
    }


def shared_cache(data: DataDir) -> dict[str, Any]:
    backends = "django.core.cache.backends"
    if database_url():
        return {"BACKEND": f"{backends}.db.DatabaseCache", "LOCATION": "crabfleet_cache"}
    return {"BACKEND": f"{backends}.filebased.FileBasedCache", "LOCATION": data.root / "cache"}


def broker(data: DataDir) -> tuple[str, str | None, dict[str, Any]]:
    """Celery's URL, transport and transport options."""
    if url := redis_url():
        return url, None, {**REDIS_TIMEOUTS, "max_retries": 1, "global_keyprefix": "crabfleet:"}
    folder = str(data.folder("broker"))
    options = {"data_folder_in": folder, "data_folder_out": folder, "polling_interval": 0.05}
    return "filesystem://localhost", "crabfleet.broker:Transport", options


def storage(folder: Path) -> dict[str, Any]:
    """For archives, recordings and checkpoints."""
    if not (url := storage_url()):
        options = {"location": folder, "allow_overwrite": True}
        return {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": options}
    parts = urlsplit(url)
    options = {"bucket_name": parts.netloc, "location": parts.path.strip("/")}
    return {"BACKEND": "crabfleet.s3.Storage", "OPTIONS": options}
