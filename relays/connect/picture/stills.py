"""The Tight, Zlib and Raw encodings."""

import zlib
from collections.abc import Iterator

import numpy as np
import simplejpeg

from relays.connect.picture.pixels import PixelFormat, channels, rgb
from relays.connect.screens import Frame
from relays.rfb.host_messages import Rect, with_length
from relays.rfb.protocol import Encoding

WIDEST, TALLEST = 2048, 256  # Tight's limit, and a height that keeps the length in 22 bits.
FILL, JPEG, PALETTE = b"\x80", b"\x90", b"\x50\x01"
FULL_COLOUR = b"\x00"
SHORTEST_COMPRESSED = 12
FULL_CHROMA_QUALITY = 75
LONGEST_DATA = 2**22 - 1


class Stills:
    """One for each viewer, whose decoder follows these zlib streams."""

    def __init__(self) -> None:
        self.pixel_format = PixelFormat()
        self._zlib = zlib.compressobj(1)
        self._colours = zlib.compressobj(1)
        self._indices = zlib.compressobj(3)

    def lossless(self, frame: Frame, rect: Rect, encoding: Encoding) -> Iterator[bytes]:
        for piece in _pieces(rect):
            pixels = frame[piece.slices]
            if encoding == Encoding.TIGHT:
                data = self._tight(pixels)
            else:
                data = self.pixel_format.convert(pixels)
                if encoding == Encoding.ZLIB:
                    data = with_length(_deflate(self._zlib, data))
            yield piece.encoded(encoding, data)

    def jpeg(self, frame: Frame, rect: Rect, quality: int) -> Iterator[bytes]:
        for piece in _pieces(rect):
            yield jpeg_rectangle(frame, piece, quality)

    def _tight(self, pixels: Frame) -> bytes:
        # Screens are mostly runs of one colour, so only the start of each run is looked up.
        flat = pixels.ravel()
        starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
        runs = flat[starts]
        if len(runs) == 1:
            return FILL + self._tight_pixels(runs)
        too_many = len(np.unique(runs[:: len(runs) // 1024 + 1])) > 256
        if too_many or self.pixel_format.bits == 8 or len(palette := np.unique(runs)) > 256:
            return FULL_COLOUR + _compressed(self._colours, self._tight_pixels(pixels))
        lengths = np.diff(starts, append=len(flat))
        indices = np.repeat(np.searchsorted(palette, runs).astype(np.uint8), lengths)
        if len(palette) == 2:
            indices = np.packbits(indices.reshape(pixels.shape), axis=1)
        header = PALETTE + bytes([len(palette) - 1]) + self._tight_pixels(palette)
        return header + _compressed(self._indices, indices.tobytes())

    def _tight_pixels(self, pixels: Frame) -> bytes:
        return rgb(pixels) if self.pixel_format.is_24_bit else self.pixel_format.convert(pixels)


def jpeg_rectangle(frame: Frame, rect: Rect, quality: int) -> bytes:
    image = simplejpeg.encode_jpeg(
        channels(np.ascontiguousarray(frame[rect.slices])),
        quality,
        colorspace="BGRX",
        colorsubsampling="444" if quality >= FULL_CHROMA_QUALITY else "420",
    )
    if len(image) > LONGEST_DATA and quality > 1:  # A whole frame of a large, busy screen.
        return jpeg_rectangle(frame, rect, quality * 3 // 4)
    return rect.encoded(Encoding.TIGHT, JPEG + _compact_length(len(image)) + image)


def _pieces(rect: Rect) -> Iterator[Rect]:
    right, bottom = rect.x + rect.width, rect.y + rect.height
    for y in range(rect.y, bottom, TALLEST):
        for x in range(rect.x, right, WIDEST):
            yield Rect(x, y, min(WIDEST, right - x), min(TALLEST, bottom - y))


def _deflate(stream: "zlib._Compress", data: bytes) -> bytes:
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


def _compressed(stream: "zlib._Compress", data: bytes) -> bytes:
    if len(data) < SHORTEST_COMPRESSED:
        return data
    data = _deflate(stream, data)
    return _compact_length(len(data)) + data


def _compact_length(length: int) -> bytes:
    if length < 1 << 7:
        return bytes([length])
    if length < 1 << 14:
        return bytes([length & 127 | 128, length >> 7])
    return bytes([length & 127 | 128, length >> 7 & 127 | 128, length >> 14])
