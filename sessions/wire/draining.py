import asyncio
import time
from collections.abc import Callable

DRY_SECONDS, LAST_WORDS_SECONDS = 1, 10


async def last_words(heard_at: Callable[[], float]) -> None:
    """A runner's report of its end can overtake its output, so let that run dry."""
    deadline = time.monotonic() + LAST_WORDS_SECONDS
    while time.monotonic() < min(deadline, heard_at() + DRY_SECONDS):
        await asyncio.sleep(0.02)
