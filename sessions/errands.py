"""Reaching into a running sandbox, beside its agent. Whatever comes back is untrusted."""

import json
import selectors
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import BytesIO
from typing import IO

from django.conf import settings

from admin_policy.errors import BadInput, TooLarge, Unavailable
from admin_policy.text import one_line
from sessions.host.paths import SessionFiles
from sessions.models import Session
from sessions.wire import packets, unix

MB = 1024 * 1024


@dataclass(frozen=True)
class Errand:
    status: int
    complaint: str

    def check(self, what: str) -> None:
        if self.status:
            raise Unavailable(f"{what} failed: {self.complaint or f'status {self.status}'}")


def require_sandbox(session: Session) -> None:
    if not session.is_sandboxed:
        raise BadInput("that needs the built-in sandbox")
    if not session.is_live:
        raise BadInput(f"session is {session.status}")


def knock(key: str) -> socket.socket:
    """A connection to the guest of a session's sandbox, which takes one request."""
    try:
        return unix.connect(SessionFiles(settings.DATA_DIR, key).door, socket.SOCK_SEQPACKET)
    except OSError as error:
        raise Unavailable("its sandbox is not open just now") from error


def run(
    session: Session,
    argv: list[str],
    *,
    output: IO[bytes],
    source: IO[bytes] | None = None,
    seconds: float = 30,
    limit: int = MB,
) -> Errand:
    """Waits for the command: hold no transaction. The sandbox may alter the file `source`."""
    require_sandbox(session)
    complaints = BytesIO()
    with ExitStack() as stack:
        door = stack.enter_context(knock(session.key))
        (ours, theirs), (our_errors, their_errors) = socket.socketpair(), socket.socketpair()
        for end in (ours, our_errors):
            stack.enter_context(end)
        with theirs, their_errors, source or packets.memory_file() as stdin:
            stdin.seek(0)
            files = [stdin.fileno(), theirs.fileno(), their_errors.fileno()]
            packets.send(door, {"argv": argv}, files)
        status = _collect(door, {ours: output, our_errors: complaints}, seconds, limit)
    output.seek(0)
    return Errand(status, one_line(complaints.getvalue()[-500:].decode(errors="replace")))


def _collect(
    door: socket.socket, sinks: dict[socket.socket, IO[bytes]], seconds: float, limit: int
) -> int:
    """Returns once the command has gone, whatever it has left running."""
    deadline = time.monotonic() + seconds
    with selectors.DefaultSelector() as selector:
        for end in (door, *sinks):
            selector.register(end, selectors.EVENT_READ, end)
        while ready := [key.data for key, _ in selector.select(deadline - time.monotonic())]:
            if ready == [door]:
                with suppress(OSError, ValueError, LookupError, TypeError):
                    return int(json.loads(door.recv(packets.MAX_PACKET))["exited"])
                raise Unavailable("its sandbox closed")
            for end in sinks.keys() & ready:
                if not sinks[end].write(end.recv(MB)):
                    selector.unregister(end)
                if sinks[end].tell() > limit:
                    raise TooLarge(f"the sandbox sent more than the limit of {limit // MB} MiB")
            if time.monotonic() > deadline:
                break
    raise Unavailable(f"its sandbox did not finish within {seconds:.0f} seconds")
