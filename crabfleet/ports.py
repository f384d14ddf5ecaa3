"""The ports that `crabfleet up` takes, and what it says when it cannot have one."""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from crabfleet import machine_settings
from crabfleet.client.errors import Failure, Misuse
from crabfleet.platforms import CannotRun
from crabfleet.ssh import addresses


def listen(port: int) -> socket.socket:
    """The supervisor holds the port, so requests wait, and do not fail, while web restarts."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        cause = (
            "is taken by another program" if error.errno == errno.EADDRINUSE else "is not allowed"
        )
        raise CannotRun(f"Port {port} {cause}. Choose another with --port.") from error
    listener.setblocking(False)
    return listener


@contextmanager
def listen_for_ssh(say: Callable[[str], None]) -> Iterator[socket.socket | None]:
    """All the rest works without the gateway, so a busy port only earns a notice."""
    address, listener = os.environ.get(addresses.VARIABLE, "").strip(), None
    try:
        if address.lower() != addresses.OFF:
            listener = addresses.listen(address or addresses.DEFAULT)
    except Misuse as error:
        raise CannotRun(error) from error
    except Failure as error:
        say(f"{error} Going on without it; {addresses.VARIABLE} chooses another address.\n")
    with listener or nullcontext():
        yield listener


def require_own_address() -> None:
    from sessions.wire.lines import host_and_port  # Slow to import.

    address = machine_settings.address()
    family = socket.AF_INET6 if "[" in address else socket.AF_INET
    try:
        socket.create_server(host_and_port(address), family=family).close()
    except OSError as error:
        raise CannotRun(f"Cannot listen at {address}: {error.strerror}.") from error
