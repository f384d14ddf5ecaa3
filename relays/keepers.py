import asyncio
from contextlib import closing
from pathlib import Path

from admin_policy.errors import Unavailable
from sessions.wire import link, unix

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
# A relayed session is live before its keeper is.
STARTING_SECONDS = 20


async def open_keeper(path: Path, patience: float = 0) -> Streams:
    deadline = asyncio.get_running_loop().time() + patience
    while True:
        try:
            return await asyncio.open_unix_connection(sock=unix.connect(path), limit=1024 * 1024)
        except OSError as error:
            if asyncio.get_running_loop().time() >= deadline:
                raise Unavailable("terminal unavailable: its keeper is not running") from error
        await asyncio.sleep(0.02)


async def reach_adapter(path: Path) -> None:
    """Have the keeper dial, so that a client hears of a failure in place of `subscribed`."""
    reader, writer = await open_keeper(path, STARTING_SECONDS)
    with closing(writer):
        writer.write(link.pack(link.REACH))
        try:
            kind, length = link.HEAD.unpack(await reader.readexactly(link.HEAD.size))
            why = (await reader.readexactly(length)).decode()
        except (EOFError, ConnectionError):
            kind, why = link.REJECTED, "its keeper is not running"
    if kind != link.ACCEPTED:
        raise Unavailable(f"terminal unavailable: {why}")
