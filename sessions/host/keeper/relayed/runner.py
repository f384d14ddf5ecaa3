"""A GitHub Actions runner as a terminal. Web holds its WebSocket, and speaks for it here."""

import asyncio
from collections import deque
from typing import cast

from sessions.host.keeper.hub import Hub
from sessions.host.keeper.source import Receipt, Source
from sessions.wire import link

NO_RUNNER = "GitHub Actions runner is not connected"
WENT_AWAY = "GitHub Actions runner went away before it confirmed the input"
VERDICTS = {link.ACCEPTED: True, link.REJECTED: False, link.UNKNOWN: None}


class RunnerTerminal(Source):
    is_resizable = False  # The protocol has no way to tell a runner.

    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self._runner: RunnerLink | None = None
        self._newest = ""

    def new_link(self) -> "RunnerLink":
        return RunnerLink(self)

    def arrive(self, runner: "RunnerLink", generation: str) -> None:
        """Generations sort by age, so one that was slow to get here cannot displace a newer."""
        if generation < self._newest:
            runner.dismiss(link.REPLACED)
            return
        if self._runner:
            self._runner.dismiss(link.REPLACED)
        self._runner, self.generation, self._newest = runner, generation, generation
        self.hub.tell(self.greeting())

    def leave(self, runner: "RunnerLink") -> None:
        if runner is self._runner:
            self.hub.tell(link.event(type="runner_disconnected", generation=self.generation))
            self._runner, self.generation = None, ""

    def greeting(self) -> bytes:
        state = "runner_connected" if self._runner else "runner_waiting"
        return link.event(type=state, generation=self.generation or "none")

    def write(self, data: bytes, done: Receipt | None = None) -> None:
        assert done
        if self._runner:
            self._runner.write(data, done)
        else:
            done(False, NO_RUNNER)

    def set_reading(self, reading: bool) -> None:
        if self._runner:
            transport = self._runner.transport
            (transport.resume_reading if reading else transport.pause_reading)()

    def close(self) -> None:
        if self._runner:
            self._runner.dismiss("")


class RunnerLink(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, terminal: RunnerTerminal) -> None:
        self._terminal = terminal
        self._decoder = link.Decoder()
        self._in_flight: deque[Receipt] = deque()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._give_up()

    def data_received(self, data: bytes) -> None:
        for kind, payload in self._decoder.feed(data):
            if self.transport.is_closing():
                return
            if kind == link.OUTPUT:
                self._terminal.hub.publish(payload)
            elif kind in VERDICTS:
                self._in_flight.popleft()(VERDICTS[kind], payload.decode())
            elif kind == link.OPEN:
                self._terminal.arrive(self, payload.decode())

    def write(self, data: bytes, done: Receipt) -> None:
        self._in_flight.append(done)
        self.transport.write(link.pack(link.INPUT, data))

    def dismiss(self, reason: str) -> None:
        self.transport.write(link.pack(link.CLOSED, reason.encode()))
        self.transport.close()
        self._give_up()

    def _give_up(self) -> None:
        while self._in_flight:
            self._in_flight.popleft()(None, WENT_AWAY)
        self._terminal.leave(self)
