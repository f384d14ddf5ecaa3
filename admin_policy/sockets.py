"""The base of our WebSocket consumers: sign-in, rechecks, and a quick path for streams."""

import asyncio
import io
import json
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import Any

from asgiref.sync import sync_to_async
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.db import OperationalError, connection
from django.http import HttpRequest
from websockets import CloseCode

from admin_policy import feed
from admin_policy.errors import DATABASE_AWAY, BadInput, NotFound, Refusal, Unavailable
from admin_policy.intake import require_readable
from admin_policy.models import User
from admin_policy.rates import Seats
from admin_policy.signin.identity import identify
from admin_policy.signin.requests import client_address, require_own_origin
from admin_policy.signin.throttling import count_request

RECHECK_SECONDS = 5
UNCHECKED_SECONDS = 30
SIGNED_OUT = 4401
MAX_REASON_BYTES = 123
OPEN_SOCKETS = Seats("open sockets", limit=1000)

Message = dict[str, Any]
# Opening SQLite costs more than a check does, and its connections never go stale.
in_database_thread: Any = sync_to_async if connection.vendor == "sqlite" else database_sync_to_async


class SignedInConsumer(AsyncWebsocketConsumer):
    user: User | None
    hears_everyones_changes = False
    checks_origin = True
    """Needless only where the credentials are none that a browser sends by itself."""

    async def __call__(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        # Channels' own loop makes a task and visits a thread for every message, which would
        # more than double the time that a keystroke takes to echo.
        self.scope, self.base_send = scope, send
        await receive()
        with ExitStack() as held:
            try:
                since = await database_sync_to_async(feed.latest_change)()
                self.user = await self._let_in(held)
            except OperationalError:
                await self.refuse(Unavailable(DATABASE_AWAY))
                return
            except Refusal as refusal:
                await self.refuse(refusal)
                return
            await self._converse(receive, since)

    async def _let_in(self, held: ExitStack) -> User | None:
        request = self._request()
        require_readable(request)
        try:
            user: User | None = await self._check_credentials()
        except Refusal:
            count_request(request, None)
            raise
        count_request(request, user)
        holder = (user.pk, user.agent_of) if user else client_address(request)
        held.enter_context(OPEN_SOCKETS.taken_by(holder))
        return user

    async def _converse(self, receive: Callable[[], Awaitable[Message]], since: int) -> None:
        self._topics: set[str] = set()
        self._changed = asyncio.Event()
        audience = self.user.pk if self.user and not self.hears_everyones_changes else None
        with feed.tail.listening(audience, since, self._note_changes):
            await self.connect()
            async with asyncio.TaskGroup() as tasks:
                watcher = tasks.create_task(self._watch_changes())
                try:
                    while (message := await receive())["type"] == "websocket.receive":
                        await self.receive(message.get("text"), message.get("bytes"))
                finally:
                    watcher.cancel()
                    await self.disconnect(None)

    def admit(self, request: HttpRequest) -> User | None:
        """Raises a Refusal. It runs again every few seconds, so a sign-in that ends, ends here."""
        return identify(request)

    def look_again(self, topic: str) -> None:
        self._note_changes({topic})

    async def changed(self, topics: set[str]) -> None:
        """Hear of the user's changes. Every few seconds the topics include ACCESS, regardless."""

    async def close(self, code: int = CloseCode.NORMAL_CLOSURE, reason: str = "") -> None:
        """The reason is cut to what a close frame holds."""
        fitted = reason.encode()[:MAX_REASON_BYTES].decode(errors="ignore")
        await super().close(int(code), fitted)  # Under runserver, autobahn refuses an enum.

    async def signed_out(self) -> None:
        await self.close(SIGNED_OUT)

    async def recheck_credentials(self) -> bool:
        try:
            self.user = await self._check_credentials()
        except Refusal:
            await self.signed_out()
            return False
        return True

    def _request(self) -> HttpRequest:
        scheme = self.scope.get("scheme", "ws").replace("ws", "http")
        return ASGIRequest({**self.scope, "method": "GET", "scheme": scheme}, io.BytesIO())

    @in_database_thread
    def _check_credentials(self) -> User | None:
        request = self._request()
        request.session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
        try:
            user = self.admit(request)
            if self.checks_origin:
                require_own_origin(request)
        except DisallowedHost as error:
            raise BadInput("this server is not known by that host name") from error
        return user

    def _note_changes(self, topics: set[str]) -> None:
        self._topics |= topics
        self._changed.set()

    async def _watch_changes(self) -> None:
        """A socket outlasts a restart of the database, but does not go unchecked for long."""
        loop = asyncio.get_running_loop()
        checked_at = loop.time()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(checked_at + RECHECK_SECONDS):
                    await self._changed.wait()
            self._changed.clear()
            topics, self._topics = self._topics, set()
            if loop.time() >= checked_at + RECHECK_SECONDS:
                topics.add(feed.ACCESS)
            try:
                if feed.ACCESS in topics and not await self.recheck_credentials():
                    return
                await self.changed(topics)
            except OperationalError:
                if loop.time() > checked_at + UNCHECKED_SECONDS:
                    await self.close(CloseCode.TRY_AGAIN_LATER, DATABASE_AWAY)
                    return
                self._note_changes(topics)
                await asyncio.sleep(1)
            else:
                checked_at = loop.time() if feed.ACCESS in topics else checked_at

    async def refuse(self, refusal: Refusal) -> None:
        if "websocket.http.response" not in self.scope.get("extensions", {}):
            await self.close()  # Under runserver, which can only say 403.
            return
        headers = [(b"content-type", b"application/json; charset=utf-8")]
        headers += [(name.encode(), value.encode()) for name, value in refusal.headers.items()]
        body = json.dumps({"error": str(refusal)}).encode()
        await self.base_send(
            {"type": "websocket.http.response.start", "status": refusal.status, "headers": headers}
        )
        await self.base_send({"type": "websocket.http.response.body", "body": body})


class NoSuchSocket(SignedInConsumer):
    def admit(self, request: HttpRequest) -> User:
        raise NotFound("not found")
