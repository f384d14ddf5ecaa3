"""Connecting to what listens on this machine: its host, keepers, sandboxes and relays."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions.guest.desktop import STARTING_SECONDS
from sessions.host.paths import HostFiles, SessionFiles
from sessions.wire import packets, unix
from sessions.wire.lines import Target

DIAL_SECONDS = 5


def relay_socket(data: DataDir, ticket: str) -> Path:
    return data.run_file(f"relay-{ticket}.sock")


def path_of(data: DataDir, target: Target) -> Path:
    if target.kind == "calls":
        return HostFiles(data).socket
    if target.kind == "relay":
        return relay_socket(data, target.name)
    files = SessionFiles(data, target.name)
    return {"viewers": files.viewers_socket, "runner": files.runner_socket}.get(
        target.kind, files.door
    )


async def connect(data: DataDir, target: Target) -> socket.socket:
    """Raises OSError."""
    if target.kind == "port":
        return await _through_guest(path_of(data, target), {"dial": target.port}, DIAL_SECONDS)
    if target.kind == "desktop":
        return await _through_guest(path_of(data, target), {"desktop": True}, 2 * STARTING_SECONDS)
    return unix.connect(path_of(data, target))


async def _through_guest(path: Path, request: dict[str, int], seconds: float) -> socket.socket:
    """The guest connects inside, so no path that a sandbox made is used here."""
    with unix.connect(path, socket.SOCK_SEQPACKET) as door, suppress(EOFError, ValueError):
        packets.send(door, request)
        _, files = await asyncio.wait_for(packets.receive(door), seconds)
        for extra in files[1:]:
            os.close(extra)
        for file in files:
            return socket.socket(fileno=file)
    raise ConnectionRefusedError("nothing listens there")
