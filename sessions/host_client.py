"""Calls from web and the worker to this machine's host."""

import socket
import time

from django.conf import settings

from admin_policy.errors import Unavailable
from sessions.host.paths import HostFiles
from sessions.wire import unix
from sessions.wire.orders import Call, Reply, Request

RESTART_SECONDS = 10
REPLY_SECONDS = 600


def call_host(call: Call) -> str:
    """Every call is safe to repeat, so one that meets a restarting host is simply made again."""
    request = Request(call=call).model_dump_json().encode() + b"\n"
    deadline = time.monotonic() + RESTART_SECONDS
    while True:
        try:
            with unix.connect(HostFiles(settings.DATA_DIR).socket) as connection:
                reply = _exchange(connection, request)
            break
        except (OSError, ValueError) as error:
            if time.monotonic() > deadline:
                raise Unavailable(
                    "the sandbox host does not answer; is `crabfleet up` running?"
                ) from error
            time.sleep(0.1)
    if reply.error:
        raise Unavailable(reply.error)
    return reply.text


def _exchange(connection: socket.socket, request: bytes) -> Reply:
    connection.settimeout(REPLY_SECONDS)
    connection.sendall(request)
    with connection.makefile("rb") as stream:
        return Reply.model_validate_json(stream.read())
