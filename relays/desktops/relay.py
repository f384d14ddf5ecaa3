"""The relay: a publisher's socket and its owner's, joined. It passes bytes and keeps none."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from typing import ClassVar

from channels.db import database_sync_to_async
from django.http import HttpRequest
from websockets import CloseCode

from admin_policy.errors import NotFound
from admin_policy.models import User
from admin_policy.signin.identity import identify, welcomed
from admin_policy.sockets import SIGNED_OUT, SignedInConsumer
from relays.desktops import hosts
from relays.desktops.seats import SEATS_CHANGED, Crossing, Seat, dial
from relays.models import DesktopHost, RelaySeat

MAX_MESSAGE = 512 * 1024
MAX_HELD = 8 * 1024
CLOSING_SECONDS = 0.1
ONLINE_SECONDS = 60
RETURN_SECONDS = 5  # A publisher opens a new socket after each viewer.

_sockets: dict[tuple[int, str], "RelaySocket"] = {}


class RelaySocket(SignedInConsumer, ABC):
    role: ClassVar[str]
    other_role: ClassVar[str]
    host: DesktopHost

    _peer: "RelaySocket | Crossing | None" = None
    _held = b""
    _has_left = False

    @abstractmethod
    def find_host(self, request: HttpRequest, key: str) -> DesktopHost: ...

    def admit(self, request: HttpRequest) -> User:
        host = self.find_host(request, self.scope["url_route"]["kwargs"]["key"])
        if host.token_digest != getattr(self, "host", host).token_digest:
            raise NotFound("the desktop host has been registered again")
        self.host = host
        return host.owner

    async def connect(self) -> None:
        await self.accept()
        while older := _sockets.get((self.host.pk, self.role)):
            await older.leave(f"{self.role} replaced")
        _sockets[self.host.pk, self.role] = self
        self._seat = Seat(self.host, self.role)
        other = await self._seat.take(self._answer)
        near = _sockets.get((self.host.pk, self.other_role))
        if self._has_left:
            self._seat.vacate()
        elif self._peer:
            return
        elif near and near._peer:
            await near._lose_peer()
        elif near:
            self._peer = near
            await near._pair(self)
        elif other:
            self._dialling = asyncio.create_task(self._dial(other))

    async def _pair(self, peer: "RelaySocket | Crossing") -> None:
        self._peer, held, self._held = peer, self._held, b""
        await self.receive(bytes_data=held)

    async def _dial(self, seat: RelaySeat) -> None:
        if crossing := await dial(seat):
            with closing(crossing):
                if not (self._peer or self._has_left):
                    await self._cross(crossing)

    async def _answer(self, crossing: Crossing) -> None:
        with closing(crossing):
            if self._peer:
                await self._lose_peer()
            elif not self._has_left:
                crossing.welcome()
                await self._cross(crossing)

    async def _cross(self, crossing: Crossing) -> None:
        await self._pair(crossing)
        async for message in crossing.messages():
            await self.deliver(message)
        was_replaced = not self._has_left and await self._seat.is_taken()
        why = f"{self.role} replaced" if was_replaced else f"{self.other_role} disconnected"
        await self.leave(why)

    async def _lose_peer(self) -> None:
        """A newer socket has come in the peer's place."""
        if isinstance(self._peer, RelaySocket):
            await self._peer.leave(f"{self.other_role} replaced")
        else:
            await self.leave(f"{self.other_role} disconnected")

    async def deliver(self, message: bytes) -> None:
        """It waits while this socket is behind, and meanwhile the other is not read."""
        try:
            await self.base_send({"type": "websocket.send", "bytes": message})
        except OSError:
            await self.leave("relay send failed", CloseCode.INTERNAL_ERROR)

    async def changed(self, topics: set[str]) -> None:
        if SEATS_CHANGED in topics and not self._has_left and await self._seat.is_taken():
            await self.leave(f"{self.role} replaced")

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if bytes_data is None:
            await self.leave("binary messages required", CloseCode.UNSUPPORTED_DATA)
        elif len(bytes_data) > MAX_MESSAGE:
            await self.leave("relay message exceeds 512 KiB", CloseCode.MESSAGE_TOO_BIG)
        elif not bytes_data or self._has_left:
            return
        elif self._peer:
            await self._peer.deliver(bytes_data)
        elif len(self._held) + len(bytes_data) > MAX_HELD:
            await self.leave("relay pre-peer buffer exceeded", CloseCode.MESSAGE_TOO_BIG)
        else:
            self._held += bytes_data

    async def disconnect(self, code: int | None) -> None:
        await self.leave()

    async def signed_out(self) -> None:
        await self.leave("access ended", SIGNED_OUT)

    async def leave(self, reason: str = "", code: int = CloseCode.NORMAL_CLOSURE) -> None:
        """The peer goes too, since RFB cannot resume. Both are forgotten before any waiting."""
        if self._has_left:
            return
        peer = self._peer if isinstance(self._peer, RelaySocket) else None
        if isinstance(self._peer, Crossing):
            self._peer.close()
        for each in filter(None, (self, peer)):
            each._has_left, each._peer = True, None
            each._seat.vacate()
            del _sockets[each.host.pk, each.role]
        await self._close(code, reason)
        if peer:
            await peer._close(CloseCode.NORMAL_CLOSURE, f"{self.role} disconnected")

    async def _close(self, code: int, reason: str) -> None:
        """The frame is queued at once. A side that has stopped reading must hold up no other."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_SECONDS):
                await self.close(code, reason)


class HostSocket(RelaySocket):
    role, other_role = "host", "viewer"
    checks_origin = False

    def find_host(self, request: HttpRequest, key: str) -> DesktopHost:
        host = hosts.access_by_token(key, request.headers.get(hosts.TOKEN_HEADER, ""))
        welcomed(host.owner, request)
        return host

    async def connect(self) -> None:
        await super().connect()
        await self._note_online(ONLINE_SECONDS)

    async def changed(self, topics: set[str]) -> None:
        await super().changed(topics)
        if not self._has_left and time.monotonic() - self._noted_at > ONLINE_SECONDS / 2:
            await self._note_online(ONLINE_SECONDS)

    async def disconnect(self, code: int | None) -> None:
        was_sent_away = self._has_left
        await super().disconnect(code)
        if not await self._seat.is_taken():
            await self._note_online(RETURN_SECONDS if was_sent_away else 0)

    async def _note_online(self, seconds: float) -> None:
        self._noted_at = time.monotonic()
        await database_sync_to_async(hosts.note_online)(self.host, seconds)


class ViewerSocket(RelaySocket):
    role, other_role = "viewer", "host"

    def find_host(self, request: HttpRequest, key: str) -> DesktopHost:
        host = hosts.access_host(identify(request), key)
        if not host.token_digest:
            raise NotFound("this desktop host does not use the relay")
        return host
