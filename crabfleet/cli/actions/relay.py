"""The runner's socket. The command goes on whatever becomes of it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection

from crabfleet.client.api import Client, session_route
from crabfleet.client.endpoints import AGENT
from crabfleet.client.errors import Failure, Unreachable
from sessions.wire import cfr1

PIECE = 64 * 1024
MAX_UNSENT = 4 * 1024 * 1024
STALL_SECONDS, MAX_RETRY_SECONDS = 5, 5
# After these, dialling again would be refused, or would displace the newer runner.
DISMISSALS = ("runner disconnected", "runner replaced")


class Relay:
    def __init__(
        self, client: Client, type_keys: Callable[[bytes], str], warn: Callable[[str], None]
    ) -> None:
        self._client, self._type_keys, self._warn = client, type_keys, warn
        self._unsent = bytearray()
        self._has_output, self._has_room = asyncio.Event(), asyncio.Event()
        self._is_flowing = self._is_ending = False

    async def publish(self, output: bytes) -> None:
        """A slow server holds the command back. An absent one only misses the oldest output."""
        self._unsent += output
        self._has_output.set()
        await asyncio.sleep(0)  # A command that never pauses must not shut out its input.
        if self._is_flowing and len(self._unsent) > MAX_UNSENT - 2 * PIECE:
            self._has_room.clear()
            try:
                await asyncio.wait_for(self._has_room.wait(), STALL_SECONDS)
            except TimeoutError:
                self._is_flowing = False
        del self._unsent[:-MAX_UNSENT]

    def end(self) -> None:
        """`run` returns once the rest has been sent."""
        self._is_ending = True
        self._has_output.set()

    async def run(self) -> bool:
        """False if the server has no more use for this runner."""
        path = AGENT + session_route(self._client.endpoint.agent_id, "runner-pty")
        delay = 0.0
        while True:
            try:
                async with await self._client.open_socket(path, cfr1.SUBPROTOCOL) as socket:
                    delay = 0
                    if await self._exchange(socket):
                        return True
                if socket.close_reason in DISMISSALS:
                    raise Failure(socket.close_reason)
                raise Unreachable("the connection was lost")
            except Unreachable as loss:
                if not delay:
                    self._warn(f"reconnecting: {loss}")
            except Failure as failure:
                self._warn(f"the command goes on without its session: {failure}")
                return False
            await asyncio.sleep(delay := min(delay * 2 or 0.2, MAX_RETRY_SECONDS))

    async def _exchange(self, socket: ClientConnection) -> bool:
        """True once all the output has gone."""
        sending = asyncio.create_task(self._send_output(socket))
        tasks = [sending, asyncio.create_task(self._take_input(socket))]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return sending.done() and sending.result()
        finally:
            for task in tasks:
                task.cancel()
            self._is_flowing = False
            self._has_room.set()

    async def _send_output(self, socket: ClientConnection) -> bool:
        with suppress(ConnectionClosed):
            while self._unsent or not self._is_ending:
                if piece := bytes(self._unsent[:PIECE]):
                    del self._unsent[:PIECE]
                    await socket.send(cfr1.encode(cfr1.Frame(cfr1.Type.OUTPUT, b"", b"", piece)))
                else:
                    self._has_output.clear()
                    await self._has_output.wait()
                self._is_flowing = True
                self._has_room.set()
            await (await socket.ping())  # Its answer shows that the server has read the rest.
            return True
        return False

    async def _take_input(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                frame = cfr1.decode(await socket.recv(decode=False))
                if frame and frame.kind is cfr1.Type.INPUT:
                    refusal = self._type_keys(frame.body)
                    verdict = b"\x00" + refusal.encode() if refusal else b"\x01"
                    await socket.send(cfr1.encode(frame._replace(kind=cfr1.Type.ACK, body=verdict)))
