"""Running a command in an open sandbox on this machine. Whatever comes back is untrusted."""

import json
import selectors
import socket
import time
from contextlib import ExitStack, suppress
from io import BytesIO
from typing import IO

from pydantic import BaseModel

from admin_policy.datadir import DataDir
from admin_policy.errors import TooLarge, Unavailable
from admin_policy.text import one_line
from sessions.host.paths import SessionFiles
from sessions.wire import packets, unix

MB = 1024 * 1024


class Wish(BaseModel):
    argv: list[str]
    seconds: float
    limit: int
    size: int = 0
    """Between machines, this many bytes of input follow."""


class Errand(BaseModel):
    status: int = 0
    complaint: str = ""
    refused: int = 0
    """Between machines, the HTTP status of a Refusal, whose message is the complaint."""
    size: int = 0
    """Between machines, this many bytes of output follow."""

    def check(self, what: str) -> None:
        if self.status:
            raise Unavailable(f"{what} failed: {self.complaint or f'status {self.status}'}")


def run(data: DataDir, key: str, wish: Wish, stdin: IO[bytes], output: IO[bytes]) -> Errand:
    try:
        door = unix.connect(SessionFiles(data, key).door, socket.SOCK_SEQPACKET)
    except OSError as error:
        raise Unavailable("its sandbox is not open just now") from error
    complaints = BytesIO()
    with door, ExitStack() as stack:
        (ours, theirs), (our_errors, their_errors) = socket.socketpair(), socket.socketpair()
        for end in (ours, our_errors):
            stack.enter_context(end)
        with theirs, their_errors:
            stdin.seek(0)
            files = [stdin.fileno(), theirs.fileno(), their_errors.fileno()]
            packets.send(door, {"argv": wish.argv}, files)
        status = _collect(door, {ours: output, our_errors: complaints}, wish.seconds, wish.limit)
    complaint = one_line(complaints.getvalue()[-500:].decode(errors="replace"))
    return Errand(status=status, complaint=complaint, size=output.tell())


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
