"""Unfragmented binary WebSocket messages, which carry every stream. RFC 6455, section 5.2."""

import struct
from collections.abc import Callable

from websockets.frames import apply_mask  # type: ignore[attr-defined]

WHOLE_BINARY_MESSAGE, MASKED = 0x82, 0x80
LONGER_LENGTHS = {126: 2, 127: 8}


def header(length: int) -> bytes:
    if length < 126:
        return bytes((WHOLE_BINARY_MESSAGE, length))
    if length < 65536:
        return struct.pack("!BBH", WHOLE_BINARY_MESSAGE, 126, length)
    return struct.pack("!BBQ", WHOLE_BINARY_MESSAGE, 127, length)


class Reader:
    """Takes them out of a client's stream, with far fewer steps and copies than autobahn.

    Every other frame, and any that is past the limit, goes to `pass_on` as it came.
    """

    def __init__(
        self, deliver: Callable[[bytes], None], pass_on: Callable[[bytes], None], limit: int
    ) -> None:
        self._deliver, self._pass_on, self._limit = deliver, pass_on, limit
        self._half_header = b""
        self._missing = 0  # Of the frame that has begun.
        self._mask = b""  # Empty while a frame is being passed on.
        self._pieces: list[bytes] = []

    def feed(self, data: bytes) -> None:
        view = memoryview(self._half_header + data)
        at, size = self._take(view) if self._missing else 0, len(view)
        while at + 2 <= size:
            is_masked, length = divmod(view[at + 1], MASKED)
            extra = LONGER_LENGTHS.get(length, 0)
            if (start := at + 2 + extra + 4 * is_masked) > size:
                break
            length = int.from_bytes(view[at + 2 : at + 2 + extra]) if extra else length
            if view[at] != WHOLE_BINARY_MESSAGE or not is_masked or length > self._limit:
                self._mask, self._missing = b"", start - at + length
                at += self._take(view[at:])
            elif start + length <= size:
                at = start + length
                self._deliver(apply_mask(view[start:at], bytes(view[start - 4 : start])))
            else:
                self._mask, self._missing = bytes(view[start - 4 : start]), length
                at = start + self._take(view[start:])
        self._half_header = bytes(view[at:])

    def _take(self, view: memoryview) -> int:
        piece = view[: self._missing]
        self._missing -= len(piece)
        if not self._mask:
            self._pass_on(bytes(piece))
            return len(piece)
        self._pieces.append(apply_mask(piece, self._mask))
        turn = len(piece) % 4
        self._mask = self._mask[turn:] + self._mask[:turn]
        if not self._missing:
            pieces, self._pieces = self._pieces, []
            self._deliver(b"".join(pieces))
        return len(piece)
