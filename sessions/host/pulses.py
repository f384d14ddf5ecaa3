"""Gathering sessions' signs of life, so that web gets one call for all of them."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from sessions.host.web import Web
from sessions.wire.job import Status
from sessions.wire.reports import Pulse

PAUSE_SECONDS = 1


def is_routine(before: Status, after: Status) -> bool:
    """Whether a pulse can say all that has changed."""
    told = {name: getattr(after, name) for name in Pulse.model_fields}
    is_calm = {before.activity, after.activity} <= {"working", "idle"}
    return is_calm and after.phase != "starting" and replace(before, **told) == after


class Pulses:
    def __init__(self, web: Web) -> None:
        self._web = web
        self._waiting: dict[str, tuple[Pulse, Callable[[], None]]] = {}
        self._sending: asyncio.Task[None] | None = None

    def add(self, session_id: str, status: Status, report_whole: Callable[[], None]) -> None:
        pulse = Pulse.model_validate(status, from_attributes=True)
        self._waiting[session_id] = pulse, report_whole
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send())

    def withdraw(self, session_id: str) -> None:
        self._waiting.pop(session_id, None)

    async def _send(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, {}
            for session_id in await self._web.pulses({key: each[0] for key, each in batch.items()}):
                batch[session_id][1]()
            await asyncio.sleep(PAUSE_SECONDS)
