"""Sockets that join a browser to a VNC server that we dial: a sandbox's, or a saved one."""

import asyncio
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from channels.db import database_sync_to_async
from django.http import HttpRequest
from websockets import CloseCode

from admin_policy import feed
from admin_policy.errors import BadReply, Forbidden, Refusal, Unavailable
from admin_policy.models import User
from admin_policy.networks import is_within
from admin_policy.signin.identity import identify
from admin_policy.sockets import SignedInConsumer
from relays import keepers
from relays.desktops import saved
from relays.desktops.addresses import Endpoint
from relays.desktops.connection import Connection
from relays.models import SavedDesktop
from relays.rfb.gate import DesktopGate
from relays.rfb.protocol import VERSION, ProtocolError
from sessions import lines
from sessions.access import Access, access_level, access_session
from sessions.host_client import call_host
from sessions.runtimes.desktop import require_desktop
from sessions.wire.calls import NoteUse
from sessions.wire.lines import Target

GIVEN_UP = 4000  # The viewer shows the reason, and does not try again by itself.
CONNECT_SECONDS = 5
WAKING_SECONDS = 60
NOTE_USE_SECONDS = 1


class Bridge(SignedInConsumer, ABC):
    refusal_code: int
    _server: Connection | None = None

    @abstractmethod
    async def dial(self) -> tuple[Connection, bytes]:
        """Also gives what it has read from the server. Raises a Refusal."""

    def checked(self, data: bytes) -> bytes:
        """What the server gets of the viewer's bytes."""
        return data

    async def connect(self) -> None:
        await self.accept()
        self._pump = asyncio.create_task(self._pass_output())

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        if bytes_data is None:
            await self._end(CloseCode.UNSUPPORTED_DATA, "binary messages required")
            return
        try:
            if self._server is None:
                raise ProtocolError("In RFB the server speaks first.")
            await self._server.write(self.checked(bytes_data))
        except ProtocolError as error:
            await self._end(CloseCode.PROTOCOL_ERROR, str(error))

    async def disconnect(self, code: int | None) -> None:
        self._pump.cancel()
        if self._server:
            self._server.transport.abort()

    async def signed_out(self) -> None:
        await self.disconnect(None)
        await super().signed_out()

    async def _pass_output(self) -> None:
        try:
            self._server, data = await self.dial()
        except Refusal as refusal:
            await self.close(self.refusal_code, str(refusal))
            return
        while data := data or await self._server.read():
            await self.base_send({"type": "websocket.send", "bytes": data})
            data = b""
        await self.close(CloseCode.NORMAL_CLOSURE, "desktop disconnected")

    async def _end(self, code: int, reason: str) -> None:
        await self.disconnect(None)
        await self.close(code, reason)


class SandboxBridge(Bridge):
    """Whoever may watch the terminal sees the desktop. Only controllers' input reaches it."""

    refusal_code = CloseCode.NORMAL_CLOSURE  # It may only be between two commands.
    _used_at = 0.0

    def admit(self, request: HttpRequest) -> User:
        user = identify(request)
        session = access_session(user, self.scope["url_route"]["kwargs"]["key"], need=Access.WATCH)
        require_desktop(session)
        self._key, self._can_control = session.key, access_level(user, session) >= Access.CONTROL
        return user

    async def connect(self) -> None:
        self._gate = DesktopGate(can_control=self._can_control)
        await super().connect()

    async def changed(self, topics: set[str]) -> None:
        if self._key in topics and feed.ACCESS not in topics:
            self.look_again(feed.ACCESS)
        releases = self._gate.set_control(self._can_control)
        if self._server and releases:
            self._server.transport.write(releases)

    def checked(self, data: bytes) -> bytes:
        presses, passed = self._gate.presses, self._gate.feed(data)
        if self._gate.presses > presses and time.monotonic() - self._used_at > NOTE_USE_SECONDS:
            self._used_at = time.monotonic()
            asyncio.get_running_loop().run_in_executor(None, self._note_use)
        return passed

    def _note_use(self) -> None:
        with suppress(Unavailable):
            call_host(NoteUse(session_id=self._key), self._machine)

    async def dial(self) -> tuple[Connection, bytes]:
        self._machine = await keepers.machine_of(self._key)
        try:
            line = await lines.open_socket(self._machine, Target(kind="desktop", name=self._key))
        except OSError as error:
            raise Unavailable("its desktop did not start") from error
        _, server = await asyncio.get_running_loop().create_connection(Connection, sock=line)
        return server, b""


class SavedBridge(Bridge):
    refusal_code = GIVEN_UP
    _desktop: SavedDesktop
    _reached = ""

    def admit(self, request: HttpRequest) -> User:
        user = identify(request)
        found = saved.access_saved(user, self.scope["url_route"]["kwargs"]["pk"])
        self._ranges = saved.allowed_ranges()
        # A page holds the password for the address that it was opened at.
        known = {getattr(self, "_desktop", found).address, request.GET.get("at", found.address)}
        has_moved = known != {found.address}
        if has_moved or (self._reached and not is_within(self._reached, self._ranges)):
            raise Forbidden("this address is no longer allowed")
        # A viewer that is only reconnecting must not wake a machine that was just put to sleep.
        self._may_wake = found.wakes_when_opened and "again" not in request.GET
        self._desktop = found
        return user

    async def dial(self) -> tuple[Connection, bytes]:
        try:
            return await self._reach()
        except Unavailable:
            if not self._may_wake:
                raise
        await database_sync_to_async(saved.wake, thread_sensitive=False)(
            self._desktop, actor=self._desktop.owner
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(WAKING_SECONDS):
                while True:
                    await asyncio.sleep(1)
                    with suppress(Unavailable):
                        return await self._reach()
        raise Unavailable(f"it was sent a wake packet, but did not answer in {WAKING_SECONDS} s")

    async def _reach(self) -> tuple[Connection, bytes]:
        endpoint = saved.endpoint_of(self._desktop)
        for address in await asyncio.to_thread(saved.resolve, endpoint, self._ranges):
            with suppress(OSError):
                greeted = await asyncio.wait_for(_greet(address), CONNECT_SECONDS)
                self._reached = address.host
                return greeted
        raise Unavailable(f"no VNC server answers at {endpoint}")


async def _greet(address: Endpoint) -> tuple[Connection, bytes]:
    """Nothing passes either way until it has spoken RFB, or this would reach any service."""
    _, server = await asyncio.get_running_loop().create_connection(Connection, *address)
    try:
        banner = b""
        while len(banner) < len(VERSION):
            if not (data := await server.read()):
                raise ConnectionResetError
            banner += data
        if not banner.startswith(b"RFB "):
            raise BadReply("what answers at that address is not a VNC server")
    except BaseException:
        server.transport.abort()
        raise
    return server, banner
