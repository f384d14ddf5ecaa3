from enum import IntEnum

VERSION = b"RFB 003.008\n"
LONGEST_CLIPBOARD = 1024 * 1024
LONGEST_CHUNK = 256 * 1024
LONGEST_PATH = 4096


class ProtocolError(Exception):
    """The peer sent something that the stream cannot go on from."""


class Security(IntEnum):
    NONE = 1
    VNC = 2
    ARD = 30


class Type(IntEnum):
    """The first byte of a message from a viewer."""

    SET_PIXEL_FORMAT = 0
    SET_ENCODINGS = 2
    UPDATE_REQUEST = 3
    KEY = 4
    POINTER = 5
    CLIPBOARD = 6
    CONTINUOUS_UPDATES = 150
    QUALITY = 201
    FOLDER = 202
    FENCE = 248
    POWER = 250
    RESIZE = 251
    QEMU_KEY = 255


def _named(name: bytes) -> int:
    return int.from_bytes(name)


class Encoding(IntEnum):
    RAW = 0
    COPY_RECT = 1
    ZLIB = 6
    TIGHT = 7
    H264 = 50
    HEVC = _named(b"HEV1")
    H264_FULL_CHROMA = _named(b"A444")
    HEVC_FULL_CHROMA = _named(b"C444")
    AUDIO = _named(b"CAF1")
    QUALITY_CONTROL = _named(b"QCTL")
    FOLDER = _named(b"FSH1")
    JPEG_LEVEL_0 = -32
    DESKTOP_SIZE = -223
    POINTER_POSITION = -232
    CURSOR = -239
    DESKTOP_NAME = -307
    EXTENDED_DESKTOP_SIZE = -308
    FENCE = -312
    CONTINUOUS_UPDATES = -313
    CURSOR_WITH_ALPHA = -314
    EXTENDED_BUTTONS = -316
    EXTENDED_CLIPBOARD = 0xC0A1E5CE - 2**32


class Mode(IntEnum):
    AUTO = 0
    SHARP = 1
    SMOOTH = 2


class FolderOp(IntEnum):
    LIST = 1
    READ = 2
    BEGIN_UPLOAD = 3
    CHUNK = 4
    FINISH_UPLOAD = 5
    MAKE_FOLDER = 6
    ABORT_UPLOAD = 7
