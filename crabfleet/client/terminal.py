"""One session's terminal, over the terminal socket. docs/terminal-protocol.md has the rules."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from websockets import CloseCode, ConnectionClosed
from websockets.asyncio.client import ClientConnection

from crabfleet.client.connection import Connection
from crabfleet.client.errors import Failure, Unreachable
from sessions.wire import frames
from sessions.wire.frames import COUNT, SIZE, SUBSCRIPTION, Flag, Type

# These three are well inside what the server lets a viewer have outstanding.
MAX_UNANSWERED_INPUTS = 16
MAX_INPUT = 64 * 1024
ACK_STEP = 16 * 1024
MAX_HELD = 16 * 1024 * 1024

Size = tuple[int, int]


class Terminal:
    def __init__(self, socket: ClientConnection, key: str) -> None:
        self._socket, self._key = socket, key
        self._unanswered = 0
        self._held = bytearray()
        self._answered = asyncio.Event()
        self._is_lost = False
        self.can_input = False
        self.ending = ""
        """Why the output ended."""
        self.refusal = ""
        """Why input was last turned down."""

    async def subscribe(self, size: Size) -> None:
        flags = Flag.OUTPUT | Flag.EVENTS | Flag.ACKNOWLEDGES
        await self._send(Type.SUBSCRIBE, SUBSCRIPTION.pack(flags, 0, 0, *size))
        while (frame := await self._receive()).type is not Type.EVENT:
            pass
        self.can_input = json.loads(frame.payload).get("canInput", False)

    async def type(self, keys: bytes) -> None:
        """It seldom waits, so that a person can still detach from a program that reads nothing."""
        while len(self._held) > MAX_HELD and not self._is_lost:
            self._answered.clear()
            await self._answered.wait()
        self._held += keys
        await self._send_held()

    async def _send_held(self) -> None:
        if self._held and self._unanswered < MAX_UNANSWERED_INPUTS:
            keys = bytes(self._held[:MAX_INPUT])
            del self._held[:MAX_INPUT]
            self._unanswered += 1
            await self._send(Type.INPUT, keys)

    async def resize(self, size: Size) -> None:
        await self._send(Type.RESIZE, SIZE.pack(*size))

    async def leave(self) -> None:
        await self._send(Type.STOP)

    def abandon(self) -> None:
        """No more answers will come, so nothing may wait for one."""
        self._is_lost = True
        self._answered.set()

    async def output(self) -> AsyncIterator[bytes]:
        """Ends with the session. Asking for the next piece says that the last has been drawn."""
        drawn = 0
        while True:
            kind, _, payload = await self._receive()
            if kind is Type.OUTPUT:
                yield payload
                if (drawn := drawn + len(payload)) >= ACK_STEP:
                    await self._send(Type.ACK, COUNT.pack(drawn))
                    drawn = 0
            elif kind is Type.EVENT:
                event = json.loads(payload)
                if event["type"].startswith("input-"):
                    self._unanswered -= 1
                    self._answered.set()
                    await self._send_held()
                    self.refusal = event.get("error") or self.refusal
                elif event["type"] == "closed":
                    if event["code"] != CloseCode.NORMAL_CLOSURE:
                        raise Unreachable(event["reason"])
                    self.ending = event["reason"]
                    return

    async def _receive(self) -> frames.Frame:
        try:
            frame = frames.decode(await self._socket.recv(decode=False))
        except (ConnectionClosed, frames.InvalidFrame) as error:
            raise Unreachable("the connection was lost") from error
        if frame.type is Type.ERROR:
            cause = json.loads(frame.payload)["error"]
            raise (Unreachable if cause.startswith("terminal unavailable") else Failure)(cause)
        return frame

    async def _send(self, kind: Type, payload: bytes = b"") -> None:
        with suppress(ConnectionClosed):  # Whoever reads the output hears of it.
            await self._socket.send(frames.encode(kind, self._key, payload))


@asynccontextmanager
async def open_terminal(connection: Connection, key: str, size: Size) -> AsyncIterator[Terminal]:
    socket = await connection.open_socket("/api/terminal/ws")
    terminal = Terminal(socket, key)
    try:
        await terminal.subscribe(size)
        yield terminal
    finally:
        terminal.abandon()
        await socket.close()
