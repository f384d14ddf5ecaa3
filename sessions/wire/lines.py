"""How a process reaches something on another machine: by a TLS connection to its host.

The caller sends a `Hello` on one line. The host answers with a line that is empty, or that says
why not. From then on the bytes are those of the target's own socket.
"""

import asyncio
import socket
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

SERVER_NAME = "machine.crabfleet.invalid"
READ_SIZE = 256 * 1024
DEAD_AFTER_SECONDS = 15


class Target(BaseModel):
    kind: Literal["calls", "viewers", "runner", "errand", "port", "desktop", "relay"]
    name: str = Field(default="", pattern=r"^[\w-]*$")
    """A session's key, or a relay's ticket."""
    port: int = 0


class Hello(BaseModel):
    token: str = Field(repr=False)
    target: Target


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def watch_for_death(connection: socket.socket, target: Target) -> None:
    """A machine that is cut off sends no word, and TCP alone would wait a quarter of an hour."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {socket.TCP_NODELAY: 1, socket.TCP_KEEPIDLE: 5, socket.TCP_KEEPINTVL: 2}
    options[socket.TCP_KEEPCNT] = 5
    # This also ends a connection whose reader is merely behind, as a download's may be for long.
    if target.kind in ("calls", "viewers"):
        options[socket.TCP_USER_TIMEOUT] = DEAD_AFTER_SECONDS * 1000
    for option, value in options.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


async def splice(one: Streams, other: Streams) -> None:
    """Pass bytes both ways, until each end has heard that the other has closed."""

    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError):
                while data := await reader.read(READ_SIZE):
                    writer.write(data)
                    await writer.drain()
        finally:
            writer.close()

    await asyncio.gather(pump(one[0], other[1]), pump(other[0], one[1]))
