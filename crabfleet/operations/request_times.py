"""How long requests take, counted in files that every web process of this machine adds up."""

import os
import threading
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from django.conf import settings
from prometheus_client import CollectorRegistry, Histogram, multiprocess, values

from sessions.wire import unix

BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
FILE_BYTES = 128 * 1024  # Twice what all the labels need.

_first_use = threading.Lock()


def note(kind: str, status: int, seconds: float) -> None:
    with suppress(OSError):  # The disk is full, and the next request tries again.
        with _first_use:
            histogram = _histogram()
        histogram.labels(kind, f"{status // 100}xx").observe(seconds)


def register(registry: CollectorRegistry) -> None:
    multiprocess.MultiProcessCollector(registry, str(_folder()))  # type: ignore[no-untyped-call]


@cache
def _histogram() -> Histogram:
    """A process carries on in the file of one that has gone, so restarts add no files."""
    folder = _folder()
    locks = ((slot, unix.try_lock(folder / f"{slot}.lock")) for slot in count())
    slot, lock = next((slot, lock) for slot, lock in locks if lock is not None)
    try:
        # Writing to a hole in a mapped file would kill the process, were the disk full.
        with (folder / f"histogram_{slot}.db").open("ab") as file:
            os.posix_fallocate(file.fileno(), 0, FILE_BYTES)
    except OSError:
        os.close(lock)
        raise
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)
    values.ValueClass = values.MultiProcessValue(lambda: slot)  # type: ignore[no-untyped-call]
    return Histogram(
        "crabfleet_request_seconds",
        "Time to answer an HTTP request on this machine.",
        ["kind", "status"],
        buckets=BUCKETS,
        registry=None,
    )


def _folder() -> Path:
    folder: Path = settings.DATA_DIR.run_file("metrics")
    folder.mkdir(exist_ok=True)
    return folder
