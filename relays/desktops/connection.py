"""A connection to a VNC server. Unlike asyncio's streams, it hands on each read without a copy."""

import asyncio
from typing import cast


class Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self._unread: asyncio.Queue[bytes] = asyncio.Queue()
        self._writable = asyncio.Event()
        self._writable.set()

    async def read(self) -> bytes:
        """Empty at the end."""
        if self._unread.empty():
            self.transport.resume_reading()
        return await self._unread.get()

    async def write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
            await self._writable.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._unread.empty():
            self.transport.pause_reading()
        self._unread.put_nowait(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._unread.put_nowait(b"")
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
