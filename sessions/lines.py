"""Connections from web and the worker to a host, a keeper or a sandbox, on any machine.

Each function that connects raises OSError.
"""

import asyncio
import socket
import ssl
from functools import lru_cache

from django.conf import settings

from admin_policy.encryption import unseal
from admin_policy.errors import Unavailable
from sessions.host import doors
from sessions.models import Machine, Session
from sessions.wire import lines, unix
from sessions.wire.lines import SERVER_NAME, Hello, Streams, Target

CONNECT_SECONDS = 5
# The desktop in a sandbox may have to start first.
ANSWER_SECONDS = 60
STREAM_LIMIT = 1024 * 1024

_splices: set[asyncio.Task[None]] = set()


class Unreachable(Unavailable):
    def __init__(self, machine: Machine) -> None:
        super().__init__(f"the machine {machine} is unreachable")


def machine_of(session: Session) -> Machine:
    if session.machine is None:
        raise Unavailable("it is waiting for a machine")
    if session.machine.is_lost and not session.machine.is_here:
        raise Unreachable(session.machine)
    return session.machine


def open_blocking(machine: Machine | None, target: Target) -> socket.socket:
    """With no machine, this one. The caller sets a timeout."""
    if machine is None or machine.is_here:
        return unix.connect(doors.path_of(settings.DATA_DIR, target))
    with socket.create_connection(_address(machine), CONNECT_SECONDS) as plain:
        lines.watch_for_death(plain, target)
        line = _trusting(machine.certificate).wrap_socket(plain, server_hostname=SERVER_NAME)
    try:
        line.sendall(_hello(machine, target))
        if line.recv(1) != b"\n":
            raise ConnectionRefusedError
    except OSError:
        line.close()
        raise
    return line


async def open_streams(machine: Machine, target: Target) -> Streams:
    if machine.is_here:
        inner = await doors.connect(settings.DATA_DIR, target)
        return await asyncio.open_connection(sock=inner, limit=STREAM_LIMIT)
    async with asyncio.timeout(CONNECT_SECONDS):
        reader, writer = await asyncio.open_connection(
            *_address(machine),
            ssl=_trusting(machine.certificate),
            server_hostname=SERVER_NAME,
            limit=STREAM_LIMIT,
        )
    try:
        lines.watch_for_death(writer.get_extra_info("socket"), target)
        writer.write(_hello(machine, target))
        if await asyncio.wait_for(reader.readline(), ANSWER_SECONDS) != b"\n":
            raise ConnectionRefusedError
    except BaseException:
        writer.close()
        raise
    return reader, writer


async def open_socket(machine: Machine, target: Target) -> socket.socket:
    """For code that needs a plain socket. One to another machine is the near end of a pair."""
    if machine.is_here:
        return await doors.connect(settings.DATA_DIR, target)
    line = await open_streams(machine, target)
    near, far = socket.socketpair()
    task = asyncio.create_task(lines.splice(line, await asyncio.open_connection(sock=far)))
    _splices.add(task)
    task.add_done_callback(_splices.discard)
    return near


def _address(machine: Machine) -> tuple[str, int]:
    if not machine.address:
        raise ConnectionRefusedError(f"{machine} has no address")
    return lines.host_and_port(machine.address)


def _hello(machine: Machine, target: Target) -> bytes:
    hello = Hello(token=unseal(machine.sealed_token), target=target)
    return hello.model_dump_json().encode() + b"\n"


@lru_cache(maxsize=1024)
def _trusting(certificate: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=certificate)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return context
