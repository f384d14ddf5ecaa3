"""Whether this web process can do its work. Anyone may ask, so asking is cheap and never hangs."""

import logging
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from queue import Empty

from celery import current_app
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

logger = logging.getLogger(__name__)

PATIENCE_SECONDS, FRESH_SECONDS = 3, 2


def try_database() -> None:
    connection.introspection.table_names()


def try_migrations() -> None:
    if waiting := _migrations() - MigrationRecorder(connection).applied_migrations().keys():
        raise LookupError(f"{len(waiting)} migrations have not been applied")


def try_broker() -> None:
    with current_app.connection_for_write() as broker, broker.SimpleBuffer("readiness") as queue:
        queue.put("crab")
        with suppress(Empty):  # Another process took it.
            queue.get_nowait()


def try_storage() -> None:
    name = default_storage.save(f"trial-{uuid.uuid4().hex}", ContentFile(b"crab"))
    try:
        with default_storage.open(name) as file:
            if file.read() != b"crab":
                raise OSError("a file did not come back as it was written")
    finally:
        default_storage.delete(name)


@cache
def _migrations() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).graph.nodes)


class Trial:
    """At most one attempt is under way, and its result serves everyone for a moment."""

    def __init__(self, name: str, attempt: Callable[[], None]) -> None:
        self.name, self._attempt = name, attempt
        self._lock = threading.Lock()
        self._result: Future[bool] | None = None
        self._ended_at = 0.0

    def result(self) -> Future[bool]:
        with self._lock:
            is_stale = time.monotonic() - self._ended_at > FRESH_SECONDS
            if self._result is None or (self._result.done() and is_stale):
                self._result = Future()
                threading.Thread(target=self._run, args=[self._result], daemon=True).start()
            return self._result

    def _run(self, result: Future[bool]) -> None:
        passed = False
        try:
            self._attempt()
            passed = True
        except Exception as error:  # Whatever breaks is the finding.
            logger.warning("Not ready: the check of %s failed: %s", self.name, error)
        finally:
            self._ended_at = time.monotonic()
            result.set_result(passed)
            connection.close()


TRIALS = [
    Trial("database", try_database),
    Trial("migrations", try_migrations),
    Trial("broker", try_broker),
    Trial("storage", try_storage),
]


def findings() -> dict[str, bool]:
    results = {trial.name: trial.result() for trial in TRIALS}
    wait(results.values(), PATIENCE_SECONDS)
    return {name: result.done() and result.result() for name, result in results.items()}
