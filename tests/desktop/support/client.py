"""A small VNC viewer, for what the real ones cannot be made to do or to tell."""

import socket
import struct
import zlib
from collections import Counter

import av
import numpy as np
import simplejpeg
from av.video.reformatter import Interpolation
from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes
from vncdotool.rfb import reverse_bits

from relays.rfb.host_messages import Rect
from relays.rfb.protocol import Encoding

LOSSLESS = [Encoding.COPY_RECT, Encoding.TIGHT]
JPEG = [*LOSSLESS, Encoding.JPEG_LEVEL_0 + 6]
VIDEO_CODECS = {Encoding.H264: "h264", Encoding.HEVC: "hevc"}
CAREFULLY = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Refused(Exception):
    pass


def vnc_response(password, challenge):
    key = reverse_bits(password[:8].encode())
    return Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(challenge)


def packed(rgb):
    rgb = np.asarray(rgb, np.uint32)
    return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]


def psnr(first, second):
    first, second = (np.stack([f >> 16, f >> 8, f]).astype(np.uint8) for f in (first, second))
    error = np.mean((first.astype(np.float32) - second) ** 2)
    return 10 * np.log10(255**2 / error) if error else np.inf


class Client:
    def __init__(self, port, password, encodings=LOSSLESS, *, handshake=True):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")
        self._inflaters = [zlib.decompressobj() for _ in range(5)]
        self._video = None
        self.received = 0
        self.seen = Counter()
        self.postponed = None  # Set it to a list to collect the decoding, and do it later.
        try:
            self.greet()
            if handshake:
                self.sign_in(password)
                self.set_encodings(encodings)
        except Refused:
            self.__exit__()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def read(self, count):
        data = self._stream.read(count)
        if len(data) < count:
            raise EOFError
        self.received += count
        return data

    def unpack(self, layout):
        return struct.unpack(layout, self.read(struct.calcsize(layout)))

    def sized(self, layout=">I"):
        return self.read(*self.unpack(layout))

    def send(self, layout, *values, tail=b""):
        self.socket.sendall(struct.pack(layout, *values) + tail)

    def greet(self):
        self.socket.sendall(self.read(12))
        self.security_types = list(self.sized("B"))
        if not self.security_types:
            raise Refused(self.sized().decode())

    def sign_in(self, password):
        self.send("B", 2 if password else 1)
        if password:
            self.socket.sendall(vnc_response(password, self.read(16)))
        if self.unpack(">I") != (0,):
            raise Refused(self.sized().decode())
        self.send("B", 1)
        self._resize(*self.unpack(">HH16x"))
        self.name = self.sized().decode()

    def set_encodings(self, encodings):
        self.send(f">BxH{len(encodings)}i", 2, len(encodings), *encodings)

    def type(self, *keysyms):
        for keysym in keysyms:
            self.key(keysym, True)
            self.key(keysym, False)

    def key(self, keysym, down):
        self.send(">B?2xI", 4, down, keysym)

    def resize(self, width, height):
        self.send(">BxHHBxI4HI", 251, width, height, 1, 1, 0, 0, width, height, 0)

    def sync(self):
        """Returns once the server has dealt with everything that we sent."""
        self.send(">B3xIB", 248, 1 << 31, 0)
        self.expect(248)

    def expect(self, kind):
        """Reads up to the type byte of such a message, and all of an update or a fence."""
        while True:
            (found,) = self.unpack("B")
            if found == 0:
                self.rectangles = [self._rectangle() for _ in range(*self.unpack(">xH"))]
            elif found == 248:
                self.read(8)
            elif found == 201 and kind != 201:
                self.read(3)
            elif found != kind:
                raise AssertionError(f"message {found} came before {kind}")
            if found == kind:
                return

    def update(self):
        self.send(">B?4H", 3, True, 0, 0, *self.picture.shape[::-1])
        self.expect(0)
        return self.rectangles

    def catch_up(self, frame):
        while not np.array_equal(self.picture, frame):
            self.update()

    def _resize(self, width, height):
        self.picture = np.zeros((height, width), np.uint32)

    def _rectangle(self):
        *place, encoding = self.unpack(">4Hi")
        rect, kind, decode = Rect(*place), Encoding(encoding).name, None
        if encoding == Encoding.TIGHT:
            kind, decode = self._tight(rect)
        elif encoding == Encoding.COPY_RECT:
            source = Rect(*self.unpack(">HH"), *rect[2:])
            decode = lambda: self.picture[source.slices].copy()  # noqa: E731
        elif encoding in VIDEO_CODECS:
            length, self.video_flags = self.unpack(">II")
            decode = self._video_decoder(rect, encoding, self.video_flags, self.read(length))
        elif encoding in (Encoding.RAW, Encoding.ZLIB):
            zipped = encoding == Encoding.ZLIB
            data = (
                self._inflaters[4].decompress(self.sized()) if zipped else self.read(rect.area * 4)
            )
            decode = lambda: np.frombuffer(data, np.uint32) & 0xFFFFFF  # noqa: E731
        elif encoding == Encoding.CURSOR_WITH_ALPHA:
            self.cursor = self.read(4 + rect.area * 4)[4:]
        elif encoding == Encoding.EXTENDED_DESKTOP_SIZE:
            self.read(16 * self.unpack("B3x")[0])
            if self.picture.shape != (rect.height, rect.width):
                self._resize(*rect[2:])
        if decode and self.postponed is None:
            self.draw(rect, decode)
        elif decode:
            self.postponed.append((rect, decode))
        self.seen[kind] += 1
        return kind, rect

    def draw(self, rect, decode):
        self.picture[rect.slices] = decode().reshape(rect.height, rect.width)

    def _video_decoder(self, rect, encoding, flags, data):
        def decode():
            if flags & 3:
                self._video = av.CodecContext.create(VIDEO_CODECS[encoding], "r")
                self._video.thread_count = 1
            (frame,) = self._video.decode(av.Packet(data))
            self.chroma = "444" if "444" in frame.format.name else "420"
            rgb = frame.reformat(format="rgb24", interpolation=CAREFULLY).to_ndarray()
            return packed(rgb[rect.slices])

        return decode

    def _tight(self, rect):
        control = self.unpack("B")[0] >> 4
        if control == 8:
            colour = packed(list(self.read(3)))
            return "FILL", lambda: np.full(rect.area, colour)
        if control == 9:
            data = self._compact()
            return "JPEG", lambda: packed(simplejpeg.decode_jpeg(data))
        has_palette = control & 4 and self.read(1) == b"\x01"
        if has_palette:
            colours = self.read(3 * (self.unpack("B")[0] + 1))
            palette = packed(np.frombuffer(colours, np.uint8).reshape(-1, 3))
            size = (rect.width + 7) // 8 * rect.height if len(palette) == 2 else rect.area
        else:
            size = rect.area * 3
        data = self.read(size) if size < 12 else self._compact()

        def decode():
            plain = data if size < 12 else self._inflaters[control & 3].decompress(data)
            values = np.frombuffer(plain, np.uint8)
            if not has_palette:
                return packed(values.reshape(-1, 3))
            if len(palette) == 2:
                values = np.unpackbits(values.reshape(rect.height, -1), axis=1, count=rect.width)
            return palette[values]

        return "PALETTE" if has_palette else "FULL_COLOUR", decode

    def _compact(self):
        length = 0
        for shift in (0, 7, 14):
            (byte,) = self.unpack("B")
            length |= (byte if shift == 14 else byte & 127) << shift
            if byte < 128:
                break
        return self.read(length)
