"""Where a viewer's messages begin and end. Most carry no length, so each type is measured."""

import struct

from relays.rfb.protocol import (
    LONGEST_CHUNK,
    LONGEST_CLIPBOARD,
    LONGEST_PATH,
    FolderOp,
    ProtocolError,
    Type,
)

FIXED_LENGTHS: dict[int, int] = {
    Type.SET_PIXEL_FORMAT: 20,
    Type.UPDATE_REQUEST: 10,
    Type.KEY: 8,
    Type.POINTER: 6,
    Type.CONTINUOUS_UPDATES: 10,
    Type.QUALITY: 4,
    Type.POWER: 4,
}
BYTES_AFTER_PATH: dict[int, int] = {
    FolderOp.LIST: 0,
    FolderOp.READ: 12,
    FolderOp.BEGIN_UPLOAD: 8,
    FolderOp.MAKE_FOLDER: 0,
}
CLIPBOARD_OVERHEAD = 4096  # Flags, and what zlib adds to text that does not compress.


class Framer:
    """Takes the stream after the handshake, in pieces of any size, and gives whole messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        self._buffer += data
        messages = []
        while self._buffer:
            try:
                length = _length(self._buffer)
            except struct.error:  # The field that holds the length is not here yet.
                break
            if length > len(self._buffer):
                break
            messages.append(bytes(self._buffer[:length]))
            del self._buffer[:length]
        return messages


def encodings_in(message: bytes) -> list[int]:
    return [number for (number,) in struct.iter_unpack(">i", message[4:])]


def _length(buffer: bytearray) -> int:
    match kind := buffer[0]:
        case _ if kind in FIXED_LENGTHS:
            return FIXED_LENGTHS[kind]
        case Type.SET_ENCODINGS:
            return 4 + 4 * _field(buffer, ">2xH")
        case Type.CLIPBOARD:
            size = abs(_field(buffer, ">4xi"))
            return 8 + _within(size, LONGEST_CLIPBOARD + CLIPBOARD_OVERHEAD, "clipboard message")
        case Type.FENCE:
            return 9 + _within(_field(buffer, ">8xB"), 64, "fence")
        case Type.RESIZE:
            return 8 + 16 * _field(buffer, ">6xB")
        case Type.QEMU_KEY if _field(buffer, ">xB") == 0:
            return 12
        case Type.FOLDER:
            return _folder_length(buffer)
    raise ProtocolError(f"Unknown message type {kind}.")


def _folder_length(buffer: bytearray) -> int:
    op = _field(buffer, ">xB")
    if op in BYTES_AFTER_PATH:
        return 10 + _within(_field(buffer, ">8xH"), LONGEST_PATH, "path") + BYTES_AFTER_PATH[op]
    if op == FolderOp.CHUNK:
        return 12 + _within(_field(buffer, ">8xI"), LONGEST_CHUNK, "chunk")
    if op in (FolderOp.FINISH_UPLOAD, FolderOp.ABORT_UPLOAD):
        return 8
    raise ProtocolError(f"Unknown folder operation {op}.")


def _field(buffer: bytearray, layout: str) -> int:
    return int(struct.unpack_from(layout, buffer)[0])


def _within(size: int, limit: int, what: str) -> int:
    if size > limit:
        raise ProtocolError(f"A {what} may have {limit} bytes at most, not {size}.")
    return size
