"""Unix sockets and locks in the data directory."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """An address for the socket at `path`, however deep: an address holds only 107 bytes."""
    directory = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)


def listen(path: Path, kind: int = socket.SOCK_STREAM) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX, kind)
    with short_address(path) as address:
        listener.bind(address)
    listener.listen(1024)
    return listener


def connect(path: Path, kind: int = socket.SOCK_STREAM) -> socket.socket:
    """Connect without ever waiting: a Unix socket accepts or refuses at once."""
    connection = socket.socket(socket.AF_UNIX, kind | socket.SOCK_NONBLOCK)
    try:
        with short_address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until every copy of it is closed, or None if taken."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def sign_lock(descriptor: int) -> None:
    """Record this process as the one to signal while the lock is held."""
    os.pwrite(descriptor, f"{os.getpid():<10}".encode(), 0)


def is_locked(path: Path) -> bool:
    descriptor = try_lock(path)
    if descriptor is not None:
        # Closing is not enough: a child that another thread has just forked may have a copy.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
    return descriptor is None


def lock_holder(path: Path) -> int | None:
    """The process that signed the lock and still holds it. A stale number is never returned."""
    signature = path.read_text() if is_locked(path) else ""
    return int(signature) if signature else None
