"""One viewer's clipboard messages: UTF-8 with the extended clipboard, Latin-1 without."""

import struct
import zlib

from relays.rfb.protocol import LONGEST_CLIPBOARD, ProtocolError

TEXT = 1
CAPS, REQUEST, PEEK, NOTIFY, PROVIDE = (1 << bit for bit in range(24, 29))

# A viewer's capabilities: it takes no text that it has not asked for.
ONLY_WHEN_ASKED = struct.pack(">B3xiII", 6, -8, CAPS | REQUEST | PEEK | NOTIFY | PROVIDE | TEXT, 0)


class Exchange:
    def __init__(self) -> None:
        self._extended = False
        self._viewer_actions = REQUEST | NOTIFY | PROVIDE
        self._offered: str | None = None
        self.text: str | None = None  # The last that went either way.

    def extend(self) -> bytes:
        self._extended = True
        actions = CAPS | REQUEST | PEEK | NOTIFY | PROVIDE
        return _extended(actions | TEXT, struct.pack(">I", LONGEST_CLIPBOARD))

    def offer(self, text: str) -> bytes:
        """Tell the viewer that the host has copied this."""
        self.text = self._offered = text
        if not self._extended:
            data = text.encode("latin-1", "replace")
            return struct.pack(">B3xi", 3, len(data)) + data
        return _extended(NOTIFY | TEXT) if self._viewer_actions & NOTIFY else _provide(text)

    def receive(self, message: bytes) -> tuple[bytes, str | None]:
        """The reply to send, and the text that the viewer has copied, if it came."""
        flags = _flags(message)
        if flags is None:
            self.text = message[8:].decode("latin-1")
            return b"", self.text
        if flags & CAPS:
            self._viewer_actions = flags
        elif flags & PEEK:
            return _extended(NOTIFY | (0 if self._offered is None else TEXT)), None
        elif flags & TEXT:
            if flags & PROVIDE:
                self.text = _provided_text(message[12:])
                return b"", self.text
            if flags & NOTIFY:
                return _extended(REQUEST | TEXT), None
            if flags & REQUEST and self._offered is not None:
                return _provide(self._offered), None
        return b"", None


def is_capabilities(message: bytes) -> bool:
    return bool((_flags(message) or 0) & CAPS)


def _flags(message: bytes) -> int | None:
    """A negative length marks an extended message."""
    if message[4] < 0x80:
        return None
    if len(message) < 12:
        raise ProtocolError("An extended clipboard message needs flags.")
    return int.from_bytes(message[8:12])


def _extended(flags: int, payload: bytes = b"") -> bytes:
    return struct.pack(">B3xiI", 3, -4 - len(payload), flags) + payload


def _provide(text: str) -> bytes:
    data = text.replace("\r\n", "\n").replace("\n", "\r\n").encode() + b"\0"
    return _extended(PROVIDE | TEXT, zlib.compress(struct.pack(">I", len(data)) + data))


def _provided_text(payload: bytes) -> str | None:
    """None if it is too long."""
    try:
        data = zlib.decompressobj().decompress(payload, 4 + LONGEST_CLIPBOARD + 1)
    except zlib.error as error:
        raise ProtocolError("The clipboard's data is not a zlib stream.") from error
    size = int.from_bytes(data[:4])
    if size > LONGEST_CLIPBOARD + 1:
        return None
    return data[4 : 4 + size].rstrip(b"\0").decode(errors="replace").replace("\r\n", "\n")
