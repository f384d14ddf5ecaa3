"""The provision hook's terminal: one sandbox's raw bytes, over the usual subscription."""

import asyncio
import json
from collections.abc import Callable

from channels.db import database_sync_to_async
from django.http import HttpRequest
from websockets import CloseCode

from admin_policy.errors import NotFound
from admin_policy.models import Provider
from admin_policy.signin.programs import require_service
from relays.subscription import Rights
from relays.terminal import DEFAULT_SIZE, TerminalConsumer
from sessions.agents import narration
from sessions.models import Session
from sessions.services.provision import access_provisioned
from sessions.wire import frames
from sessions.wire.frames import SUBSCRIPTION, Type


class ProvisionedTerminalConsumer(TerminalConsumer):
    checks_origin = False

    def admit(self, request: HttpRequest) -> None:
        require_service(request, "PROVISION_TOKEN")
        session = access_provisioned(self.scope["url_route"]["kwargs"]["own_id"])
        if not session.is_active or session.owner.provider != Provider.SERVICE:
            raise NotFound("no such sandbox")
        self._key = session.key
        asked = (request.GET.get(name, "")[:4] for name in ("cols", "rows"))
        self._size = [
            (text.isdecimal() and int(text)) or usual
            for text, usual in zip(asked, DEFAULT_SIZE, strict=True)
        ]

    async def connect(self) -> None:
        self._answered = asyncio.Event()
        await super().connect()
        await self._subscribe(self._key, SUBSCRIPTION.pack(0, 0, 0, *self._size))

    def _shortcuts(self) -> dict[str, Callable[[bytes], bool]]:
        """None: they carry frames, and would pass by the wrapping and unwrapping below."""
        return {}

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self._answered.wait()
        if self._key in self._subscriptions:
            await self._subscriptions[self._key][0].type(bytes_data or (text_data or "").encode())

    async def signed_out(self) -> None:
        await self.disconnect(None)
        await self.close(CloseCode.NORMAL_CLOSURE, "session ended")

    @database_sync_to_async
    def _rights(self, key: str) -> tuple[Session, Rights]:
        session = Session.objects.with_related().get(pk=Session.pk_for(key))
        return session, Rights(can_input=True, is_guest=True, sender="")

    async def _send(self, frame: bytes) -> None:
        kind, key, payload = frames.decode(frame)
        if kind is Type.OUTPUT:
            await super()._send(payload)
        elif key:
            self._answered.set()
            news = json.loads(payload)
            if kind is Type.ERROR or news.get("type") == "closed":
                reason = news.get("error") or news["reason"]
                await self.close(CloseCode.NORMAL_CLOSURE, reason)
            elif news.get("type") == "input-rejected":
                await super()._send(narration.warning(f"Not typed: {news['error']}").encode())
