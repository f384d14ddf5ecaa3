"""The base of our WebSocket consumers: sign-in, rechecks, and a quick path for streams."""

import asyncio
import io
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.sessions.backends.db import SessionStore
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest

from admin_policy import feed
from admin_policy.errors import BadInput, NotFound, Refusal
from admin_policy.models import User
from admin_policy.signin import identify, require_own_origin

RECHECK_SECONDS = 5
SIGNED_OUT = 4401

Message = dict[str, Any]


class SignedInConsumer(AsyncWebsocketConsumer):
    user: User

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
        try:
            self.user = await database_sync_to_async(self.admit)()
        except Refusal as refusal:
            await self._refuse(refusal)
            return
        self._topics: set[str] = set()
        self._changed = asyncio.Event()
        since = await database_sync_to_async(feed.latest_change)()
        with feed.tail.listening(self.user.pk, since, self._note_changes):
            await self.connect()
            async with asyncio.TaskGroup() as tasks:
                watcher = tasks.create_task(self._watch_changes())
                try:
                    while (message := await receive())["type"] == "websocket.receive":
                        await self.receive(message.get("text"), message.get("bytes"))
                finally:
                    watcher.cancel()
                    await self.disconnect(None)

    def admit(self) -> User:
        """Raises a Refusal. It runs again every few seconds, so a sign-in that ends, ends here."""
        request = ASGIRequest({**self.scope, "method": "GET"}, io.BytesIO())
        request.session = SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
        try:
            require_own_origin(request)
        except DisallowedHost as error:
            raise BadInput("this server is not known by that host name") from error
        return identify(request)

    async def changed(self, topics: set[str]) -> None:
        """Hear of the user's changes. Every few seconds the topics include ACCESS, regardless."""

    async def signed_out(self) -> None:
        await self.close(SIGNED_OUT)

    def _note_changes(self, topics: set[str]) -> None:
        self._topics |= topics
        self._changed.set()

    async def _watch_changes(self) -> None:
        loop = asyncio.get_running_loop()
        recheck_at = loop.time() + RECHECK_SECONDS
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(recheck_at):
                    await self._changed.wait()
            self._changed.clear()
            topics, self._topics = self._topics, set()
            if feed.ACCESS in topics or loop.time() >= recheck_at:
                topics.add(feed.ACCESS)
                recheck_at = loop.time() + RECHECK_SECONDS
                try:
                    self.user = await database_sync_to_async(self.admit)()
                except Refusal:
                    await self.signed_out()
                    return
            await self.changed(topics)

    async def _refuse(self, refusal: Refusal) -> None:
        if "websocket.http.response" not in self.scope.get("extensions", {}):
            await self.close()  # Under runserver, which can only say 403.
            return
        headers = [(b"content-type", b"application/json; charset=utf-8")]
        body = json.dumps({"error": str(refusal)}).encode()
        await self.base_send(
            {"type": "websocket.http.response.start", "status": refusal.status, "headers": headers}
        )
        await self.base_send({"type": "websocket.http.response.body", "body": body})


class NoSuchSocket(SignedInConsumer):
    def admit(self) -> User:
        raise NotFound("not found")
