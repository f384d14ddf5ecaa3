"""An adapter's terminal: one WebSocket for all viewers, open only while someone uses it."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from websockets import CloseCode
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from sessions.host.keeper.control import Control
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.source import Receipt, Source, Undelivered
from sessions.wire import link
from sessions.wire.redaction import redact_adapter_text

DIAL_SECONDS, LINGER_SECONDS = 15, 30
LARGEST_MESSAGE = 1024 * 1024  # Also the most that one acknowledgement may count.
# Clients act on these, so they come from Crabfleet alone.
OUR_EVENTS = ("input-", "subscrib", "runner_", "closed", "size", "presence")


class connect_without_redirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


class AdapterTerminal(Source):
    answers_queries = True

    def __init__(self, hub: Hub, control: Control) -> None:
        self._hub, self._control = hub, control
        self._dialling = asyncio.Lock()
        self._reading = asyncio.Event()
        self._reading.set()
        self._outbox: asyncio.Queue[tuple[bytes | str, Receipt | None]] = asyncio.Queue()
        self._serving: asyncio.Task[None] | None = None
        self._wanted_at = 0.0

    async def reach(self) -> None:
        self._wanted_at = time.monotonic()
        async with self._dialling:
            if self.generation:
                return
            try:
                async with asyncio.timeout(DIAL_SECONDS):
                    socket = await self._dial()
            except (OSError, WebSocketException) as error:
                raise Undelivered(self._redact(str(error)) or "the adapter timed out") from None
            self.generation = socket.id.hex
            self._serving = asyncio.create_task(self._serve(socket))
            self.resize(*self._hub.screen.size)

    def write(self, data: bytes, done: Receipt | None = None) -> None:
        if self.generation:
            self._outbox.put_nowait((data, done))
        elif done:
            done(False, "terminal upstream is not open")

    def resize(self, cols: int, rows: int) -> None:
        self._command(type="resize", cols=cols, rows=rows)

    def set_reading(self, reading: bool) -> None:
        (self._reading.set if reading else self._reading.clear)()

    def close(self) -> None:
        if self._serving:
            self._serving.cancel()

    async def _dial(self) -> ClientConnection:
        await self._control.wait_until(lambda _: bool(self._control.terminal))
        target = self._control.terminal
        self._acknowledges = "ack-v1" in parse_qs(urlsplit(target["url"]).query).get("flow", [])
        return await connect_without_redirects(
            target["url"], additional_headers=target["headers"], max_size=LARGEST_MESSAGE
        )

    async def _serve(self, socket: ClientConnection) -> None:
        async with socket:
            jobs = (self._read(socket), self._send(socket), self._until_unwanted())
            tasks = [asyncio.create_task(job) for job in jobs]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
            self.generation = ""
            while not self._outbox.empty():
                if done := self._outbox.get_nowait()[1]:
                    done(False, "terminal upstream is not open")
            reason = self._redact(socket.close_reason or "") or "the adapter closed its terminal"
            self._hub.drop_viewers(socket.close_code or CloseCode.ABNORMAL_CLOSURE, reason)

    async def _read(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while await self._reading.wait():
                message = await socket.recv()
                if isinstance(message, str) and (event := _as_event(message)):
                    self._pass_on(event)
                elif output := message.encode() if isinstance(message, str) else message:
                    self._hub.publish(output)
                    if self._acknowledges:
                        self._command(type="ack", bytes=len(output))

    async def _send(self, socket: ClientConnection) -> None:
        while True:
            message, done = await self._outbox.get()
            delivered = None
            try:
                with suppress(ConnectionClosed):  # The reader ends it, after the last output.
                    await socket.send(message)
                    delivered = True
            finally:
                if done:
                    done(delivered, "the adapter closed its terminal")

    async def _until_unwanted(self) -> None:
        """An open socket could keep an idle workspace alive, and costing money."""
        while time.monotonic() - self._wanted_at < LINGER_SECONDS:
            await asyncio.sleep(1)
            if self._hub.has_viewers:
                self._wanted_at = time.monotonic()

    def _command(self, **fields: object) -> None:
        if self.generation:
            self._outbox.put_nowait((json.dumps(fields), None))

    def _pass_on(self, event: dict[str, Any]) -> None:
        if not event["type"].startswith(OUR_EVENTS):
            plain = {
                self._redact(name): self._redact(value) if isinstance(value, str) else value
                for name, value in event.items()
                if isinstance(value, str)
                or (name not in ("error", "reason") and type(value) in (int, bool))
            }
            self._hub.tell(link.event(**plain))

    def _redact(self, text: str) -> str:
        target = self._control.terminal
        secrets = [target.get("headers", {}).get("Authorization", "").removeprefix("Bearer ")]
        return redact_adapter_text(text, [target.get("url", ""), *secrets], target.get("ids", []))


def _as_event(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(text), dict) and isinstance(event.get("type"), str):
            return event
    return None
