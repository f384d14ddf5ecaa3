"""How the two sockets of a relay find each other when different web processes hold them.

Each listens on a Unix socket of its own, and says so in the database. The later one dials.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from channels.db import database_sync_to_async
from django.conf import settings
from django.db import transaction

from admin_policy import feed
from relays.models import DesktopHost, RelaySeat
from sessions import lines, placement
from sessions.host.doors import relay_socket
from sessions.wire import link, unix
from sessions.wire.lines import READ_SIZE, Streams, Target

SEATS_CHANGED = "relay"
WELCOME = b"\n"


class Crossing:
    """A connection to the process that holds the other socket. Messages keep their bounds."""

    def __init__(self, streams: Streams) -> None:
        self._reader, self._writer = streams

    def welcome(self) -> None:
        self._writer.write(WELCOME)

    async def is_welcome(self) -> bool:
        return await self._reader.read(1) == WELCOME

    async def deliver(self, message: bytes) -> None:
        self._writer.write(link.pack(link.OUTPUT, message))
        with suppress(OSError):  # The reading side finds that out.
            await self._writer.drain()

    async def messages(self) -> AsyncIterator[bytes]:
        decoder = link.Decoder()
        with suppress(OSError):
            while data := await self._reader.read(READ_SIZE):
                for _, message in decoder.feed(data):
                    yield message

    def close(self) -> None:
        self._writer.close()


class Seat:
    def __init__(self, host: DesktopHost, role: str) -> None:
        self._host, self._role, self._ticket = host, role, secrets.token_hex(12)
        self._path = relay_socket(settings.DATA_DIR, self._ticket)
        self._listener: asyncio.Server | None = None

    async def take(self, answer: Callable[[Crossing], Awaitable[None]]) -> RelaySeat | None:
        """Returns the other role's seat."""
        self._listener = await asyncio.start_unix_server(
            lambda *streams: answer(Crossing(streams)), sock=unix.listen(self._path)
        )
        other: RelaySeat | None = await database_sync_to_async(self._record)()
        return other

    def vacate(self) -> None:
        """Its row stays, and leads nowhere."""
        if self._listener:
            self._listener.close()
        self._path.unlink(missing_ok=True)

    @database_sync_to_async
    def is_taken(self) -> bool:
        seats = RelaySeat.objects.filter(host=self._host, role=self._role)
        return seats.exclude(ticket=self._ticket).exists()

    @transaction.atomic
    def _record(self) -> RelaySeat | None:
        if not DesktopHost.objects.filter(pk=self._host.pk).exists():
            return None
        own = {"machine": placement.here(), "ticket": self._ticket}
        RelaySeat.objects.update_or_create(host=self._host, role=self._role, defaults=own)
        feed.announce(SEATS_CHANGED, to=self._host.owner_id)
        others = RelaySeat.objects.filter(host=self._host).exclude(role=self._role)
        return others.select_related("machine").first()


async def dial(seat: RelaySeat) -> Crossing | None:
    with suppress(OSError):
        target = Target(kind="relay", name=seat.ticket)
        crossing = Crossing(await lines.open_streams(seat.machine, target))
        if await crossing.is_welcome():
            return crossing
        crossing.close()
    return None
