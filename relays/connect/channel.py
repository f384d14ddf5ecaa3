"""A viewer's byte stream, whether it comes by TCP, QUIC or the relay."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable


class Channel(ABC):
    def __init__(self, transport: str, peer: str) -> None:
        self.transport = transport
        self.peer = peer
        self._unread = b""

    async def read(self) -> bytes:
        """At least one byte, or ConnectionError."""
        data, self._unread = self._unread, b""
        if data := data or await self._receive():
            return data
        raise ConnectionResetError

    async def read_exactly(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            data += await self.read()
        self._unread = data[count:]
        return data[:count]

    async def wait_for_data(self) -> None:
        self._unread = await self.read()

    @abstractmethod
    async def send(self, message: bytes) -> None:
        """Never mixed with another task's message. Waits while the peer is behind."""

    @abstractmethod
    async def _receive(self) -> bytes:
        """Empty at the end."""


Serve = Callable[[Channel], asyncio.Task[None]]
