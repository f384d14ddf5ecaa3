"""CFR1, version 2: the frames of a GitHub Actions runner's socket."""

import re
from enum import IntEnum
from typing import Final, NamedTuple

SUBPROTOCOL: Final = "cfr1-framed-io-v2"
MAGIC: Final = b"CFR1"
NAME = re.compile(rb"[A-Za-z0-9_-]{1,80}")


class Type(IntEnum):
    OUTPUT = 4
    INPUT = 5
    ACK = 6


class Frame(NamedTuple):
    kind: Type
    input_id: bytes
    generation: bytes
    body: bytes


def encode(frame: Frame) -> bytes:
    names = [b""] if frame.kind is Type.OUTPUT else [frame.input_id, frame.generation]
    counted = (bytes([len(name)]) + name for name in names)
    return b"".join([MAGIC, bytes([frame.kind]), *counted, frame.body])


def decode(message: bytes) -> Frame | None:
    """None for anything malformed, which the protocol drops in silence."""
    if len(message) < 6 or not message.startswith(MAGIC):
        return None
    kind, id_end = message[4], 6 + message[5]
    if kind == Type.OUTPUT:
        return None if message[5] else Frame(Type.OUTPUT, b"", b"", message[6:])
    if kind not in (Type.INPUT, Type.ACK) or len(message) <= id_end:
        return None
    end = id_end + 1 + message[id_end]
    input_id, generation = message[6:id_end], message[id_end + 1 : end]
    if len(message) < end or not (NAME.fullmatch(input_id) and NAME.fullmatch(generation)):
        return None
    return Frame(Type(kind), input_id, generation, message[end:])
