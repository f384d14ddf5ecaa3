"""When to read the change feed: as Redis says, or else by the clock. A nudge may be lost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from threading import Event, Thread
from typing import Any

from django.conf import settings

CHANNEL = "crabfleet:changes"
POLL_SECONDS = 0.05
LONGEST_SILENCE = 1
TIMEOUTS: dict[str, Any] = {"socket_connect_timeout": 1, "socket_timeout": 2}


def send() -> None:
    _publisher().set()


@cache
def _publisher() -> Event:
    """A thread of its own, so that no request waits for a Redis that has gone."""
    import redis  # Slow to import.

    wanted, client = Event(), redis.Redis.from_url(settings.REDIS_URL, **TIMEOUTS)

    def publish() -> None:
        while wanted.wait():
            wanted.clear()
            with suppress(redis.RedisError):
                client.publish(CHANNEL, "")

    Thread(target=publish, daemon=True).start()
    return wanted


async def received() -> AsyncIterator[None]:
    nudged = asyncio.Event()
    listening = asyncio.create_task(_listen(nudged)) if settings.REDIS_URL else None
    try:
        while True:
            if listening:
                with suppress(TimeoutError):
                    async with asyncio.timeout(LONGEST_SILENCE):
                        await nudged.wait()
                nudged.clear()
            yield
            await asyncio.sleep(POLL_SECONDS)
    finally:
        if listening:
            listening.cancel()


async def _listen(nudged: asyncio.Event) -> None:
    from redis import RedisError
    from redis.asyncio import Redis

    while True:
        with suppress(RedisError, OSError):
            async with (
                Redis.from_url(settings.REDIS_URL, health_check_interval=5, **TIMEOUTS) as client,
                client.pubsub() as channel,
            ):
                await channel.subscribe(CHANNEL)
                while True:
                    if await channel.get_message(timeout=5):
                        nudged.set()
        await asyncio.sleep(LONGEST_SILENCE)
