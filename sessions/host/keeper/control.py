"""A keeper's line to its host: status goes up, and nudges to reread the steering come down."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from sessions.host.keeper.ticks import next_tick
from sessions.host.paths import SessionFiles, read_message
from sessions.wire import packets
from sessions.wire.job import Status, Steering

LOOK_SECONDS = 1
HEARTBEAT_SECONDS = 10


class Control:
    def __init__(
        self,
        files: SessionFiles,
        status: Callable[[], Status],
        explain: Callable[[str], None] | None = None,
    ) -> None:
        self._files = files
        self._status = status
        self._explain = explain
        self.steering = read_message(files.steering, Steering)
        self.terminal: dict[str, Any] = {}
        """How to reach an adapter's terminal. It holds a token, so it is never on disk."""
        self._hosts: set[socket.socket] = set()
        self._gateway: list[int] = []
        self._last_sent: Status | None = None
        self._nudged = asyncio.Event()

    async def wait_until(self, condition: Callable[[Steering], bool]) -> None:
        while not condition(self.steering):
            await self._nudged.wait()

    def offer_gateway(self, listener: int | None) -> None:
        """The keeper holds the socket, so the sandbox's requests wait while no host is there."""
        self._gateway = [] if listener is None else [listener]
        for host in self._hosts:
            self._send(host, self._gateway)

    def announce(self) -> None:
        for host in self._hosts:
            self._send(host, [])

    async def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_announcing())
            while True:
                host, _ = await asyncio.get_running_loop().sock_accept(listener)
                tasks.create_task(self._serve_host(host))

    async def _serve_host(self, host: socket.socket) -> None:
        self._hosts.add(host)
        self._send(host, self._gateway)
        with host, suppress(EOFError):
            try:
                while True:
                    self.steering = read_message(self._files.steering, Steering)
                    self._nudged.set()
                    self._nudged.clear()
                    message, _ = await packets.receive(host)
                    self.terminal = message.get("terminal", self.terminal)
                    if self._explain and "refused" in message:
                        self._explain(message["refused"])
            finally:
                self._hosts.discard(host)

    async def _keep_announcing(self) -> None:
        unchanged_for = 0
        while True:
            await next_tick(LOOK_SECONDS)
            unchanged_for += LOOK_SECONDS
            if unchanged_for >= HEARTBEAT_SECONDS or self._status() != self._last_sent:
                unchanged_for = 0
                self.announce()

    def _send(self, host: socket.socket, files: list[int]) -> None:
        self._last_sent = self._status()
        with suppress(OSError):  # A host that is gone or stuck gets the next one.
            packets.send(host, asdict(self._last_sent), files)
