"""A GitHub Actions runner's socket, joined to its session's keeper."""

import asyncio
import itertools
import math
import secrets
import time
from contextlib import suppress

from channels.db import database_sync_to_async
from django.http import HttpRequest
from websockets import CloseCode

from admin_policy.errors import BadInput, Forbidden, Refusal
from admin_policy.sockets import SignedInConsumer
from admin_policy.text import one_line
from relays.keepers import STARTING_SECONDS, open_keeper
from sessions.agent_tokens import session_proved
from sessions.models import Backend
from sessions.runtimes.actions import work
from sessions.wire import cfr1, link
from sessions.wire.draining import last_words

ACK_SECONDS = 5
OUTPUT_PIECE = 64 * 1024
DISCONNECTED = CloseCode.NORMAL_CLOSURE, "runner disconnected"
REPLACED = CloseCode.SERVICE_RESTART, link.REPLACED
PEER_ERROR = CloseCode.INTERNAL_ERROR, "relay peer error"
NOT_ACCEPTED = "GitHub Actions runner did not accept terminal input"


class RunnerConsumer(SignedInConsumer):
    hears_everyones_changes = True
    checks_origin = False
    _heard_at, _is_dismissed = 0.0, False

    def admit(self, request: HttpRequest) -> None:
        key = self.scope["url_route"]["kwargs"]["key"]
        self._session = session = session_proved(request, key, request.GET.get("agentToken", ""))
        if session.backend != Backend.ACTIONS:
            raise BadInput("this is not a GitHub Actions session")
        if not session.is_live:
            raise Forbidden(f"session is {session.status}")
        self._offered = cfr1.SUBPROTOCOL in self.scope["subprotocols"]
        asked = "" if self._offered else request.GET.get("runnerProtocol", "")
        if asked not in ("", cfr1.SUBPROTOCOL):
            raise BadInput(f"runnerProtocol must be {cfr1.SUBPROTOCOL}, or absent for raw mode")
        self._is_framed = self._offered or bool(asked)

    async def connect(self) -> None:
        self._generation = f"{time.time_ns():016x}{secrets.token_hex(8)}".encode()
        self._input_ids = itertools.count(1)
        # In the order of the inputs: a timer while it is unanswered, and then its receipt.
        self._receipts: dict[bytes, asyncio.TimerHandle | bytes] = {}
        self._keeper: asyncio.StreamWriter | None = None
        self._settled = asyncio.Event()
        self._serving = asyncio.create_task(self._serve())
        try:
            await self._settled.wait()  # So that input typed once it is open reaches this runner.
        except asyncio.CancelledError:  # The runner has left while its keeper was awaited.
            await self.disconnect(None)
            raise

    async def disconnect(self, code: int | None) -> None:
        self._serving.cancel()
        self._hang_up()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if not self._is_framed:
            await self._publish(bytes_data or (text_data or "").encode())
        elif frame := cfr1.decode(bytes_data or b""):
            if frame.kind is cfr1.Type.OUTPUT:
                await self._publish(frame.body)
            elif frame.kind is cfr1.Type.ACK and frame.generation == self._generation:
                if frame.body == b"\x01":
                    self._answer(frame.input_id, link.ACCEPTED)
                elif frame.body.startswith(b"\x00"):
                    why = one_line(frame.body[1:2000].decode(errors="replace"), 500)
                    self._answer(frame.input_id, link.REJECTED, why or NOT_ACCEPTED)

    async def changed(self, topics: set[str]) -> None:
        if self._session.key in topics:
            await self.recheck_credentials()

    async def signed_out(self) -> None:
        self._is_dismissed = True
        await last_words(lambda: self._heard_at)
        if self._serving is not asyncio.current_task():
            self._serving.cancel()
        self._hang_up()
        await self.close(*DISCONNECTED)

    async def _serve(self) -> None:
        try:
            reader = await self._join_keeper()
            await database_sync_to_async(work.note_runner)(self._session)
        except Refusal as refusal:
            self._hang_up()
            await self.refuse(refusal)
            self._settled.set()
            return
        await self.accept(cfr1.SUBPROTOCOL if self._offered else None)
        self._settled.set()
        ending = REPLACED
        try:
            # Runners seldom dial again, so the loss of a keeper is kept from them.
            while await self._relay(reader) != link.REPLACED:
                self._hang_up()
                if not await self.recheck_credentials():
                    return
                reader = await self._join_keeper()
        except Refusal:
            ending = PEER_ERROR
        self._hang_up()
        await self.close(*ending)

    async def _join_keeper(self) -> asyncio.StreamReader:
        reader, self._keeper = await open_keeper(self._session.key, "runner", STARTING_SECONDS)
        self._keeper.write(link.pack(link.OPEN, self._generation))
        return reader

    async def _relay(self, reader: asyncio.StreamReader) -> str:
        """Pass on input, until the keeper closes. Returns its reason."""
        decoder = link.Decoder()
        with suppress(OSError):
            while data := await reader.read(OUTPUT_PIECE):
                for kind, payload in decoder.feed(data):
                    if kind == link.INPUT:
                        await self._type(payload)
                    elif kind == link.CLOSED:
                        return payload.decode()
        return ""

    async def _type(self, keys: bytes) -> None:
        input_id = b"%x" % next(self._input_ids)
        self._receipts[input_id] = asyncio.get_running_loop().call_later(
            ACK_SECONDS, self._answer, input_id, link.UNKNOWN, link.ACK_TIMED_OUT
        )
        if self._is_dismissed:
            self._answer(input_id, link.REJECTED, DISCONNECTED[1])
            return
        if self._is_framed:
            keys = cfr1.encode(cfr1.Frame(cfr1.Type.INPUT, input_id, self._generation, keys))
        await self.base_send({"type": "websocket.send", "bytes": keys})
        if not self._is_framed:
            self._answer(input_id, link.ACCEPTED)

    def _answer(self, input_id: bytes, verdict: int, why: str = "") -> None:
        """A runner may answer out of turn, but viewers are told in order."""
        timer = self._receipts.get(input_id)
        if not (self._keeper and isinstance(timer, asyncio.TimerHandle)):
            return
        timer.cancel()
        self._receipts[input_id] = link.pack(verdict, why.encode())
        for oldest, receipt in list(self._receipts.items()):
            if not isinstance(receipt, bytes):
                break
            self._keeper.write(receipt)
            del self._receipts[oldest]

    async def _publish(self, output: bytes) -> None:
        for start in range(0, len(output), OUTPUT_PIECE):
            while not (self._keeper or self._serving.done()):  # Between two keepers.
                await asyncio.sleep(0.02)
            if keeper := self._keeper:
                keeper.write(link.pack(link.OUTPUT, output[start : start + OUTPUT_PIECE]))
                self._heard_at = math.inf
                with suppress(OSError):
                    await keeper.drain()
                self._heard_at = time.monotonic()

    def _hang_up(self) -> None:
        if self._keeper:
            self._keeper.close()
        self._keeper, self._receipts = None, {}
