"""View-only, enforced between a viewer and a VNC server that asks for no password."""

import struct

from relays.rfb import clipboard
from relays.rfb.framing import Framer, encodings_in
from relays.rfb.protocol import VERSION, Encoding, ProtocolError, Security, Type

GREETING = VERSION + bytes([Security.NONE])
SHARED = b"\x01"
HARMLESS = {
    Type.SET_PIXEL_FORMAT,
    Type.UPDATE_REQUEST,
    Type.CONTINUOUS_UPDATES,
    Type.QUALITY,
    Type.FENCE,
}
MOST_HELD_KEYS = 256
MOST_ENCODINGS = 1000


class InputGate:
    """Every byte from the viewer goes through `feed`, so control can change at any moment."""

    def __init__(self, *, can_control: bool) -> None:
        self._can_control = can_control
        self.presses = 0  # Messages that passed with a key or a button down.
        self._greeted = 0
        self._framer = Framer()
        self._releases: dict[bytes, bytes] = {}  # For each held key, the message that lets go.
        self._button_release = b""

    def feed(self, data: bytes) -> bytes:
        """What to pass on to the server. After a ProtocolError, close both sides."""
        greeting = self._greeting(data)
        messages = self._framer.feed(data[len(greeting) :])
        return greeting + b"".join(map(self._filtered, messages))

    def set_control(self, allowed: bool) -> bytes:
        """What to send to the server, so that no key or button stays down."""
        self._can_control = allowed
        if allowed:
            return b""
        releases = b"".join(self._releases.values()) + self._button_release
        self._releases, self._button_release = {}, b""
        return releases

    def _greeting(self, data: bytes) -> bytes:
        start = self._greeted
        expected = (GREETING + SHARED)[start : start + len(data)]
        checked = GREETING[start : start + len(data)]
        if not data.startswith(checked):
            raise ProtocolError("Only RFB 3.8 with the security type None can pass.")
        self._greeted += len(expected)
        return expected  # Always shared: an exclusive viewer would evict the others.

    def _filtered(self, message: bytes) -> bytes:
        kind = message[0]
        if kind == Type.SET_ENCODINGS:
            # Extended buttons would change the length of pointer messages.
            kept = [each for each in encodings_in(message) if each != Encoding.EXTENDED_BUTTONS]
            return _set_encodings(kept)
        if kind in HARMLESS or (kind == Type.CLIPBOARD and clipboard.is_capabilities(message)):
            return message
        if not self._can_control:
            return b""
        if kind == Type.KEY:
            self._note_key(message[4:], message[1] != 0, bytes([kind, 0, 0, 0]))
        elif kind == Type.QEMU_KEY:
            self._note_key(message[4:], message[2:4] != b"\0\0", bytes([kind, 0, 0, 0]))
        elif kind == Type.POINTER:
            self._button_release = bytes([kind, 0]) + message[2:] if message[1] else b""
            self.presses += bool(message[1])
        return message

    def _note_key(self, key: bytes, down: bool, release_header: bytes) -> None:
        # The last four bytes name the key: its scan code if it has one, or else its keysym.
        name = release_header + key[-4:]
        self.presses += down
        if not down:
            self._releases.pop(name, None)
        elif len(self._releases) < MOST_HELD_KEYS:
            self._releases[name] = release_header + key
        else:
            raise ProtocolError("Too many keys are held down.")


class DesktopGate(InputGate):
    """Also keeps the server's clipboard from those without control.

    It has the server wait to be asked for the text, and asking needs control. So the viewer must
    understand the extended clipboard, as noVNC does.
    """

    def feed(self, data: bytes) -> bytes:
        if not (missing := len(GREETING + SHARED) - self._greeted) or len(data) < missing:
            return super().feed(data)
        terms = _set_encodings([Encoding.EXTENDED_CLIPBOARD]) + clipboard.ONLY_WHEN_ASKED
        return super().feed(data[:missing]) + terms + super().feed(data[missing:])

    def _filtered(self, message: bytes) -> bytes:
        if message[0] == Type.CLIPBOARD and clipboard.is_capabilities(message):
            return b""
        if message[0] == Type.SET_ENCODINGS:
            wanted = encodings_in(message)[:MOST_ENCODINGS]
            message = _set_encodings([*wanted, Encoding.EXTENDED_CLIPBOARD])
        return super()._filtered(message)


def _set_encodings(encodings: list[int]) -> bytes:
    return struct.pack(f">BxH{len(encodings)}i", Type.SET_ENCODINGS, len(encodings), *encodings)
