"""Message 202, the shared folder."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from relays.rfb.framing import BYTES_AFTER_PATH
from relays.rfb.protocol import LONGEST_PATH, FolderOp, ProtocolError, Type


@dataclass(frozen=True)
class Request:
    op: FolderOp
    id: int
    path: str = ""
    offset: int = 0
    size: int = 0
    data: bytes = b""


class Entry(NamedTuple):
    name: str
    is_folder: bool
    size: int
    modified_ms: int


def parse(message: bytes) -> Request:
    """`message` is a whole one, from a Framer."""
    op, request_id = FolderOp(message[1]), int.from_bytes(message[4:8])
    if op not in BYTES_AFTER_PATH:
        return Request(op, request_id, data=message[12:])
    end = len(message) - BYTES_AFTER_PATH[op]
    try:
        path = message[10:end].decode()
    except UnicodeDecodeError as error:
        raise ProtocolError("A path must be UTF-8.") from error
    if op == FolderOp.READ:
        return Request(op, request_id, path, *struct.unpack(">QI", message[end:]))
    return Request(op, request_id, path, size=int.from_bytes(message[end:]))


def offer(name: str, *, writable: bool) -> bytes:
    return bytes([Type.FOLDER, 1, writable, 0]) + _text(name)


def listing(request: Request, entries: list[Entry]) -> bytes:
    rows = (_text(name) + struct.pack(">?3xQQ", *facts) for name, *facts in entries)
    return struct.pack(">BB2xIH", Type.FOLDER, 2, request.id, len(entries)) + b"".join(rows)


def chunk(request: Request, data: bytes, *, last: bool) -> bytes:
    head = struct.pack(">BBx?IQI", Type.FOLDER, 3, last, request.id, request.offset, len(data))
    return head + data


def done(request: Request) -> bytes:
    return struct.pack(">BBxBI", Type.FOLDER, 4, request.op, request.id) + _text("")


def error(request: Request, reason: str) -> bytes:
    return struct.pack(">BBBxI", Type.FOLDER, 255, 1, request.id) + _text(reason)


def _text(text: str) -> bytes:
    data = text.encode(errors="replace")[:LONGEST_PATH]
    return struct.pack(">H", len(data)) + data
