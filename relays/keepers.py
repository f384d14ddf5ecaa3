import asyncio
from contextlib import closing
from typing import Literal

from channels.db import database_sync_to_async

from admin_policy.errors import Unavailable
from sessions import lines
from sessions.models import Machine, Session
from sessions.wire import link
from sessions.wire.lines import Streams, Target

# A relayed session is live before its keeper is.
STARTING_SECONDS = 20


@database_sync_to_async
def machine_of(key: str) -> Machine:
    sessions = Session.objects.select_related("machine").only("machine")
    return lines.machine_of(sessions.get(pk=Session.pk_for(key)))


async def open_keeper(key: str, kind: Literal["viewers", "runner"], patience: float = 0) -> Streams:
    deadline = asyncio.get_running_loop().time() + patience
    machine = await machine_of(key)
    while True:
        try:
            return await lines.open_streams(machine, Target(kind=kind, name=key))
        except OSError as error:
            if asyncio.get_running_loop().time() >= deadline:
                where = "" if machine.is_here else f", or {machine} is unreachable"
                raise Unavailable(
                    f"terminal unavailable: its keeper is not running{where}"
                ) from error
        await asyncio.sleep(0.02 if machine.is_here else 0.25)


async def reach_adapter(key: str) -> None:
    """Have the keeper dial, so that a client hears of a failure in place of `subscribed`."""
    reader, writer = await open_keeper(key, "viewers", STARTING_SECONDS)
    with closing(writer):
        writer.write(link.pack(link.REACH))
        try:
            kind, length = link.HEAD.unpack(await reader.readexactly(link.HEAD.size))
            why = (await reader.readexactly(length)).decode()
        except (EOFError, OSError):
            kind, why = link.REJECTED, "its keeper is not running"
    if kind != link.ACCEPTED:
        raise Unavailable(f"terminal unavailable: {why}")
