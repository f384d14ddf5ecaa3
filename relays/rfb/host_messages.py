"""What a host sends, apart from pixels, the clipboard and the folder."""

import struct
from enum import IntEnum
from typing import NamedTuple

from relays.rfb.protocol import Encoding, Type

AUDIO = 200
FENCE_REQUEST = 1 << 31
FENCE_ORDERING = 0b11  # Block before and block after, which one ordered stream gives for free.

END_OF_CONTINUOUS_UPDATES = bytes([Type.CONTINUOUS_UPDATES])
QUALITY_OFFER = bytes([Type.QUALITY, 1, 0, 0])
AUDIO_STOP = bytes([AUDIO, 3, 0, 0])


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def encoded(self, encoding: Encoding, data: bytes = b"") -> bytes:
        return struct.pack(">4Hi", *self, encoding) + data


class ResizeStatus(IntEnum):
    DONE = 0
    FORBIDDEN = 1
    TOO_LARGE = 2
    INVALID = 3


def with_length(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def update(rectangles: list[bytes]) -> bytes:
    return b"".join([struct.pack(">2xH", len(rectangles)), *rectangles])


def desktop_size(width: int, height: int, answer: ResizeStatus | None) -> bytes:
    """An ExtendedDesktopSize rectangle. `answer` is for the viewer that asked."""
    screens = struct.pack(">B3xI4HI", 1, 1, 0, 0, width, height, 0)
    place = Rect(answer is not None, answer or 0, width, height)
    return place.encoded(Encoding.EXTENDED_DESKTOP_SIZE, screens)


def fence(flags: int, payload: bytes = b"") -> bytes:
    return struct.pack(">B3xIB", Type.FENCE, flags, len(payload)) + payload


def audio_setup(channels: int, sample_rate: int, cookie: bytes) -> bytes:
    return struct.pack(">4BI", AUDIO, 1, 1, channels, sample_rate) + with_length(cookie)


def audio_packet(time_ms: int, data: bytes) -> bytes:
    return struct.pack(">BB2xI", AUDIO, 2, time_ms % 2**32) + with_length(data)
