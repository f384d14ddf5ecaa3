"""Waiting, within a request, for what another process will write to the database."""

import time
from collections.abc import Callable

POLL_SECONDS = 0.03


def wait_while(holds: Callable[[], bool], seconds: float, *, every: float = POLL_SECONDS) -> bool:
    """Says whether it stopped holding in time. Hold no transaction."""
    deadline = time.monotonic() + seconds
    while holds():
        if time.monotonic() >= deadline:
            return False
        time.sleep(every)
    return True
