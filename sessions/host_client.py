"""Calls from web and the worker to a machine's host."""

import socket
import time

from admin_policy.errors import Unavailable
from sessions import lines
from sessions.models import Machine
from sessions.wire.calls import Call, Reply, Request
from sessions.wire.lines import Target

RESTART_SECONDS = 10
REPLY_SECONDS = 600


def call_host(call: Call, machine: Machine | None = None) -> str:
    """With no machine, this one's. Any call is safe to repeat, so a restart is waited out."""
    elsewhere = machine if machine and not machine.is_here else None
    if elsewhere and elsewhere.is_lost:
        raise lines.Unreachable(elsewhere)
    request = Request(call=call).model_dump_json().encode() + b"\n"
    deadline = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            with lines.open_blocking(elsewhere, Target(kind="calls")) as connection:
                reply = _exchange(connection, request)
            break
        except (OSError, ValueError) as error:
            if time.monotonic() < deadline:
                time.sleep(0.1)
            elif elsewhere:
                raise lines.Unreachable(elsewhere) from error
            else:
                raise Unavailable(
                    "the sandbox host does not answer; is `crabfleet up` running?"
                ) from error
    if reply.error:
        raise Unavailable(reply.error)
    return reply.text


def _exchange(connection: socket.socket, request: bytes) -> Reply:
    connection.settimeout(REPLY_SECONDS)
    connection.sendall(request)
    with connection.makefile("rb") as stream:
        return Reply.model_validate_json(stream.read())
