import struct
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from relays.connect.screens import Cursor, Frame
from relays.rfb.host_messages import Rect
from relays.rfb.protocol import Encoding, ProtocolError

LAYOUT = struct.Struct(">BB??3H3B3x")
LARGEST_CURSOR = 128


class PixelFormat(NamedTuple):
    """How a viewer wants its pixels. The defaults are how frames hold them."""

    bits: int = 32
    depth: int = 24
    big_endian: bool = False
    true_colour: bool = True
    red_max: int = 255
    green_max: int = 255
    blue_max: int = 255
    red_shift: int = 16
    green_shift: int = 8
    blue_shift: int = 0

    @classmethod
    def parse(cls, data: bytes) -> Self:
        parsed = cls(*LAYOUT.unpack(data))
        if not parsed.true_colour or parsed.bits not in (8, 16, 32) or max(parsed[7:]) > 31:
            raise ProtocolError("Only true colour in 8, 16 or 32 bits is supported.")
        return parsed

    @property
    def is_24_bit(self) -> bool:
        return (self.bits, self.depth, *self[4:7]) == (32, 24, 255, 255, 255)

    def packed(self) -> bytes:
        return LAYOUT.pack(*self)

    def convert(self, pixels: Frame) -> bytes:
        if self == PixelFormat():
            return pixels.tobytes()
        values = np.zeros(pixels.shape, np.uint32)
        for source, most, shift in zip((16, 8, 0), self[4:7], self[7:], strict=True):
            values |= ((pixels >> source & 255) * most + 127) // 255 << shift
        return values.astype(f"{'>' if self.big_endian else '<'}u{self.bits // 8}").tobytes()


def channels(pixels: Frame) -> NDArray[np.uint8]:
    """The same memory, with a last axis of blue, green, red, and alpha or padding."""
    return pixels[..., None].view(np.uint8)


def rgb(pixels: Frame) -> bytes:
    source = channels(pixels)
    return np.stack([source[..., 2], source[..., 1], source[..., 0]], axis=-1).tobytes()


def cursor_rectangle(cursor: Cursor, pixel_format: PixelFormat, *, with_alpha: bool) -> bytes:
    pixels = cursor.pixels[:LARGEST_CURSOR, :LARGEST_CURSOR]
    height, width = pixels.shape
    place = Rect(min(cursor.hot_x, width - 1), min(cursor.hot_y, height - 1), width, height)
    if with_alpha:
        data = struct.pack(">i", Encoding.RAW) + channels(pixels)[..., [2, 1, 0, 3]].tobytes()
        return place.encoded(Encoding.CURSOR_WITH_ALPHA, data)
    mask = np.packbits(pixels >> 24 >= 128, axis=1)
    return place.encoded(Encoding.CURSOR, pixel_format.convert(pixels) + mask.tobytes())
