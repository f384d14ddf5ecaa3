"""What web wants of one session just now, and the part of that which its keeper is to know."""

import asyncio
import time
from collections.abc import Callable

from sessions.host.paths import SessionFiles, read_message, write_message
from sessions.host.web import Web
from sessions.wire.job import Steering
from sessions.wire.orders import Order

LIFETIME_SECONDS = 10


class LatestOrder:
    def __init__(
        self, web: Web, files: SessionFiles, tell_keeper: Callable[[dict[str, object]], None]
    ) -> None:
        self._web, self._files, self._tell_keeper = web, files, tell_keeper
        self.known: Order | None = None
        self._expires = 0.0
        self._fetching = asyncio.Lock()
        self._arrived = asyncio.Event()
        self.wanted = asyncio.Event()
        self.stop_wanted = asyncio.Event()

    @property
    def is_stale(self) -> bool:
        return time.monotonic() > self._expires

    async def current(self) -> Order:
        await self._arrived.wait()
        assert self.known
        return self.known

    async def keep_fetching(self) -> None:
        while await self.wanted.wait():
            self.wanted.clear()
            await self.fetch()

    async def fetch(self) -> Order | None:
        async with self._fetching:  # One at a time, or an older order could overwrite a newer.
            order = await self._web.order(self._files.session_id)
        self.steer(order.steering if order else Steering(stop=True))
        if order:
            self.known, self._expires = order, time.monotonic() + LIFETIME_SECONDS
            self._arrived.set()
            self.say_where_the_terminal_is()
        return order

    def say_where_the_terminal_is(self) -> None:
        if self.known and self.known.terminal:
            self._tell_keeper({"terminal": self.known.terminal.model_dump()})

    def steer(self, steering: Steering) -> None:
        path = self._files.steering
        current = read_message(path, Steering) if path.exists() else None
        if current and current.stop:  # A stop is never taken back.
            steering = current
        if steering.stop:
            self.stop_wanted.set()
        if steering != current and self._files.root.exists():
            write_message(path, steering)
            self._tell_keeper({})
