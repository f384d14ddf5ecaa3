"""The terminal socket: any number of sessions over one WebSocket."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from channels.db import database_sync_to_async
from django.http import HttpRequest
from websockets import CloseCode

from admin_policy import feed
from admin_policy.errors import BadInput, NotFound, Refusal, Unavailable
from admin_policy.models import User
from admin_policy.rates import Rate
from admin_policy.signin.identity import NotSignedIn
from admin_policy.signin.programs import FINGERPRINT_HEADER, identify_by_ssh_key
from admin_policy.sockets import SignedInConsumer
from relays import keepers
from relays.shared_link import link_to
from relays.subscription import Rights, Subscription, clamped_size
from sessions import actions
from sessions.access import Access, access_by_link, access_terminal
from sessions.agent_tokens import identify_agent, named_session
from sessions.messages import require_terminal
from sessions.models import Backend, Session, Status
from sessions.runtimes.adapter.connections import terminal_of
from sessions.runtimes.base import runtime_of
from sessions.wire import frames
from sessions.wire.frames import SUBSCRIPTION, Type

WELCOME = frames.encode_json(
    Type.WELCOME, "", ok=True, version=frames.VERSION, multiplex=True, inputAcknowledgements=True
)
DEFAULT_SIZE = (120, 34)
MAX_SUBSCRIPTIONS = 256
STARTING_SECONDS = 60


class TerminalConsumer(SignedInConsumer):
    hears_everyones_changes = True  # A link's holder is in no change's audience.

    def admit(self, request: HttpRequest) -> User | None:
        self._link = request.GET.get("shareSession", ""), request.GET.get("token", "")
        if FINGERPRINT_HEADER in request.headers:
            self.checks_origin = False
            return identify_by_ssh_key(request)
        if named_session(request):
            self.checks_origin = False
            return identify_agent(request)
        try:
            return super().admit(request)
        except NotSignedIn:
            with suppress(NotFound):
                access_by_link(*self._link)
                return None
            raise

    async def connect(self) -> None:
        self._subscriptions: dict[str, tuple[Subscription, asyncio.Task[None]]] = {}
        self._subscribing = Rate("subscriptions", per_second=20, burst=4 * MAX_SUBSCRIPTIONS)
        shortcuts = self._shortcuts()
        shortcuts["receive"] = self._receive_now
        self._send_now = shortcuts.get("send", lambda frame: False)
        await self.accept()
        await self._send(WELCOME)

    def _shortcuts(self) -> dict[str, Callable[[bytes], bool]]:
        """Our own server can skip the queues and tasks of ASGI, while nothing waits in them."""
        return self.scope.get("extensions", {}).get("crabfleet.shortcuts") or {}

    async def disconnect(self, code: int | None) -> None:
        for key in list(self._subscriptions):
            self._drop(key)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            kind, key, payload = frames.decode(bytes_data or (text_data or "").encode())
        except frames.InvalidFrame:
            await self._error("", "invalid frame")
            return
        subscription = self._subscriptions[key][0] if key in self._subscriptions else None
        if kind is Type.HELLO:
            await self._send(WELCOME)
        elif kind is Type.PING:
            await self._send(frames.encode(Type.PONG, key, payload))
        elif kind is Type.UNSUBSCRIBE:
            self._drop(key)
        elif subscription is None:
            if kind is Type.SUBSCRIBE:
                await self._subscribe(key, payload)
            else:
                await self._error(key, "session is not subscribed")
        elif not subscription.is_open:
            await self._send(subscription.event("subscribing"))
        elif kind is Type.INPUT or kind is Type.KEY:
            await subscription.type(payload)
        elif kind is Type.ACK:
            subscription.acknowledge(payload)
        elif kind is Type.RESIZE:
            await subscription.resize(payload)
        elif kind is Type.SUBSCRIBE:
            await self._send(subscription.event("subscribed", canInput=subscription.can_input))
        elif kind is Type.STOP:
            self._drop(key)
            await self._detach(key, CloseCode.NORMAL_CLOSURE)
            await self._send(
                subscription.event(
                    "closed", code=CloseCode.NORMAL_CLOSURE, reason="stopped by client"
                )
            )

    def _receive_now(self, message: bytes) -> bool:
        """Takes a key or an acknowledgement. Whatever it declines goes to `receive`."""
        try:
            kind, key, payload = frames.decode(message)
            subscription, _ = self._subscriptions[key]
        except (frames.InvalidFrame, KeyError):
            return False
        if not subscription.is_open:
            return False
        if kind is Type.ACK:
            subscription.acknowledge(payload)
            return True
        return kind is Type.INPUT and subscription.type_now(payload)

    async def changed(self, topics: set[str]) -> None:
        for subscription, _ in list(self._subscriptions.values()):
            is_due = feed.ACCESS in topics and time.monotonic() > subscription.trusted_until
            if subscription.is_open and (is_due or subscription.topic in topics):
                await self._recheck(subscription)

    async def signed_out(self) -> None:
        keys = list(self._subscriptions)
        await self.disconnect(None)
        for key in keys:
            await self._error(key, "terminal share revoked")
        await super().signed_out()

    @database_sync_to_async
    def _rights(self, key: str) -> tuple[Session, Rights]:
        """Read when a subscription opens and when something changes, never for a keystroke."""
        session, level = access_terminal(self.user, key, self._link[1])
        controls = (level or Access.NONE) >= Access.CONTROL
        can_input = session.takes_input and (controls or session.is_embedded)
        sender = self.user.display_name if self.user and session.multiplayer else ""
        owns = self.user and level and self.user.pk == session.owner_id and not self.user.agent_of
        return session, Rights(
            can_input,
            is_guest=level is None,
            sender=sender,
            can_resize=controls,
            can_expire=not owns,
        )

    async def _subscribe(self, key: str, payload: bytes) -> None:
        try:
            self._subscribing.spend(None)  # Of all frames, only these cost a query.
        except Refusal as refusal:
            await self._error(key, str(refusal))
            return
        valid = len(payload) == SUBSCRIPTION.size
        flags, _, _, cols, rows = SUBSCRIPTION.unpack(payload) if valid else (0, 0, 0, 0, 0)
        if not key:
            await self._error(key, "session id required")
        elif not valid or (cols == 0) != (rows == 0) or max(cols, rows) > 0xFFFF:
            await self._error(key, "invalid subscribe payload")
        elif len(self._subscriptions) >= MAX_SUBSCRIPTIONS:
            await self._error(key, f"a socket carries at most {MAX_SUBSCRIPTIONS} sessions")
        else:
            subscription = Subscription(key, flags, self._send, self._send_now)
            size = clamped_size(*((cols, rows) if cols else DEFAULT_SIZE))
            task = asyncio.create_task(self._follow(subscription, size))
            self._subscriptions[key] = subscription, task

    async def _follow(self, subscription: Subscription, size: bytes) -> None:
        key = subscription.key
        try:
            await self._open(subscription, size)
        except Refusal as refusal:
            del self._subscriptions[key]
            await self._error(key, str(refusal))
            return
        await self._send(subscription.event("subscribed", canInput=subscription.can_input))
        self.look_again(subscription.topic)  # Rights may have changed while it was opening.
        code, reason, detaches = await subscription.relay()
        del self._subscriptions[key]
        subscription.close()
        await subscription.abandon_inputs()
        if detaches:
            await self._detach(key, code)
        await self._send(subscription.event("closed", code=code, reason=reason))

    async def _open(self, subscription: Subscription, size: bytes) -> None:
        session, rights = await self._once_started(subscription.key)
        subscription.topic = session.key
        subscription.set_rights(rights)
        require_terminal(session)
        patience = 0 if session.is_sandboxed else keepers.STARTING_SECONDS
        if session.backend == Backend.ADAPTER:
            await database_sync_to_async(runtime_of(session).look)(session)
            if terminal_of(session) is None:
                raise Unavailable("terminal unavailable: the adapter names none on its own origin")
            try:
                await keepers.reach_adapter(session.key)
            except Unavailable:
                await self._detach(session.key, CloseCode.ABNORMAL_CLOSURE)
                raise
        await database_sync_to_async(actions.mark_attached)(session, actor=self.user)
        dial = partial(keepers.open_keeper, session.key, "viewers", patience)
        shared = await link_to(subscription.key, dial)
        name = f"{self.user.display_name}\n{self.user.actor}" if self.user else ""
        subscription.connect(shared, size if subscription.can_resize else b"", name)

    async def _once_started(self, key: str) -> tuple[Session, Rights]:
        """A client may subscribe as soon as it has made a session, so a start is waited for."""
        deadline = asyncio.get_running_loop().time() + STARTING_SECONDS
        while True:
            session, rights = await self._rights(key)
            if session.is_live:
                return session, rights
            if not session.is_active:
                raise BadInput(f"session is {session.status}")
            if (
                session.status != Status.PROVISIONING
                or asyncio.get_running_loop().time() > deadline
            ):
                raise Unavailable(
                    f"terminal unavailable: {session.problem or 'it is still starting'}"
                )
            await asyncio.sleep(0.05)

    async def _recheck(self, subscription: Subscription) -> None:
        key = subscription.key
        try:
            _, rights = await self._rights(key)
        except Refusal:
            self._drop(key)
            await self._error(key, "terminal share revoked")
            return
        could_input = subscription.can_input
        subscription.set_rights(rights)
        if rights.can_input == could_input:
            return
        if rights.can_input:
            await self._send(frames.encode_json(Type.CONTROL_GRANTED, key, canInput=True))
        else:
            loss = {"canInput": False, "error": "terminal control revoked"}
            await self._send(frames.encode_json(Type.CONTROL_REVOKED, key, **loss))

    @database_sync_to_async
    def _detach(self, key: str, code: int) -> None:
        with suppress(Refusal):
            session, level = access_terminal(self.user, key, self._link[1])
            if self.user and level and level >= Access.CONTROL:
                actions.mark_detached(session, code, actor=self.user)

    def _drop(self, key: str) -> None:
        if key in self._subscriptions:
            subscription, task = self._subscriptions.pop(key)
            task.cancel()
            subscription.close()

    async def _error(self, key: str, message: str) -> None:
        await self._send(frames.encode_json(Type.ERROR, key, error=message))

    async def _send(self, frame: bytes) -> None:
        await self.base_send({"type": "websocket.send", "bytes": frame})
