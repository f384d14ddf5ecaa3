"""The terminal WebSocket's frames, wire version 2. docs/terminal-protocol.md has the rules."""

import json
from enum import IntEnum, IntFlag
from struct import Struct
from typing import NamedTuple

VERSION = 2
MAX_FRAME = 16 * 1024 * 1024
MAX_SESSION_ID = 4096

MAGIC = 0x5943
HEAD = Struct("<HBBI")
COUNT = Struct("<I")
SIZE = Struct("<II")
SUBSCRIPTION = Struct("<IIIII")


class Type(IntEnum):
    HELLO = 1
    WELCOME = 2
    SUBSCRIBE = 10
    UNSUBSCRIBE = 11
    OUTPUT = 20
    SNAPSHOT = 21
    EVENT = 22
    ERROR = 23
    INPUT = 30
    KEY = 31
    RESIZE = 32
    STOP = 33
    CONTROL_REQUEST = 50
    CONTROL_DECISION = 51
    CONTROL_GRANTED = 52
    CONTROL_REVOKED = 53
    PING = 60
    PONG = 61
    ACK = 62


KNOWN_TYPES = {member.value: member for member in Type}


class Flag(IntFlag):
    OUTPUT = 1
    SNAPSHOT = 2
    EVENTS = 4
    ACKNOWLEDGES = 8
    EXTRA_EVENTS = 16


class InvalidFrame(ValueError):
    pass


class Frame(NamedTuple):
    type: Type
    session_id: str
    payload: bytes


def encode(kind: Type, session_id: str = "", payload: bytes = b"") -> bytes:
    name = session_id.encode()
    head = HEAD.pack(MAGIC, VERSION, kind, len(name))
    return b"".join((head, name, COUNT.pack(len(payload)), payload))


def encode_json(kind: Type, session_id: str, /, **fields: object) -> bytes:
    return encode(kind, session_id, json.dumps(fields, separators=(",", ":")).encode())


def decode(message: bytes) -> Frame:
    if not HEAD.size + COUNT.size <= len(message) <= MAX_FRAME:
        raise InvalidFrame
    magic, version, kind, name_length = HEAD.unpack_from(message)
    name_end = HEAD.size + name_length
    payload_start = name_end + COUNT.size
    if (
        magic != MAGIC
        or version != VERSION
        or kind not in KNOWN_TYPES
        or name_length > MAX_SESSION_ID
        or payload_start > len(message)
        or payload_start + COUNT.unpack_from(message, name_end)[0] != len(message)
    ):
        raise InvalidFrame
    try:
        session_id = message[HEAD.size : name_end].decode()
    except UnicodeDecodeError as error:
        raise InvalidFrame from error
    return Frame(KNOWN_TYPES[kind], session_id, message[payload_start:])
