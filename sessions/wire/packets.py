"""Small JSON messages, with open files attached, over a SOCK_SEQPACKET socket."""

import asyncio
import json
import os
import socket
from collections.abc import Sequence
from typing import IO, Any

MAX_PACKET = 256 * 1024
MAX_FILES = 4


def send(connection: socket.socket, message: dict[str, Any], files: Sequence[int] = ()) -> None:
    socket.send_fds(connection, [json.dumps(message, ensure_ascii=False).encode()], files)


async def receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """The next message and its files. Raises EOFError once the peer has gone."""
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    try:
        packet, files, _, _ = socket.recv_fds(connection, MAX_PACKET, MAX_FILES)
    except ConnectionError as error:
        raise EOFError from error
    if not packet:
        raise EOFError
    for file in files:
        os.set_inheritable(file, False)
    return json.loads(packet), files


def memory_file(content: bytes = b"") -> IO[bytes]:
    """A file to send along, which is on no disk."""
    file = os.fdopen(os.memfd_create("input"), "w+b")
    file.write(content)
    file.seek(0)
    return file
