"""One beat for all of a keeper's polling. Waking up costs more than most looks do."""

import asyncio
import random
import time

PHASE = random.random()  # So that a machine's keepers do not all wake at once.


async def next_tick(seconds: float) -> None:
    await asyncio.sleep(seconds - (time.monotonic() + PHASE) % seconds)
