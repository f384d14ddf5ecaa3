"""The link between viewers and a keeper: a type byte, a length, and a payload.

A keeper outlives upgrades, so both ends ignore types that they do not know, and a change
that an older keeper cannot ignore needs a new VERSION.
"""

import json
from collections.abc import Iterator
from struct import Struct
from typing import Final

VERSION: Final = 1
HEAD = Struct("<BI")

# From the viewer.
OPEN: Final = 1  # The version as one byte, then cols and rows if the viewer sets the size.
INPUT: Final = 2
RESIZE: Final = 3  # cols, rows
ACK: Final = 4  # A count of output bytes that the viewer has drawn.
NAME: Final = 5  # The viewer's name and login, on two lines; empty for a link's holder.
SUBMIT: Final = 6  # Input that is a whole line: any Ctrl-Us, the text, and its line ending.
MESSAGE: Final = 7  # Text for the agent, to be submitted once or not at all.
DRAFT: Final = 8  # The same, with no Enter.
READ: Final = 9  # Asks for a TRANSCRIPT.
REACH: Final = 20  # Asks that an adapter's terminal be dialled. Answered as input is.

# From the keeper.
OUTPUT: Final = 10
ACCEPTED: Final = 11  # Each INPUT, SUBMIT, MESSAGE and DRAFT gets this or REJECTED, in order.
REJECTED: Final = 12  # The reason.
SIZE: Final = 13  # cols, rows; both 0 while the output is plain text that suits any width.
CLOSED: Final = 14  # The reason.
PRESENCE: Final = 15  # JSON: who is watching and typing.
TRANSCRIPT: Final = 16  # JSON: the `screen` with its scrollback, and the `dialogue`.
UNKNOWN: Final = 17  # In place of ACCEPTED or REJECTED: why nobody can say.
EVENT: Final = 18  # JSON, for the client as it is.
DROPPED: Final = 19  # The far end closed, though the session goes on: its code, and its reason.

# Several viewers can share a connection, each in a seat. Until SEATS is sent, all is the first's.
SHARE: Final = 21  # Asks whether they may. A keeper that knows this type says it back.
SEATS: Final = 22  # Whom the messages after it are from, or for. Output may be for many.
LEAVE: Final = 23  # This viewer has gone.
SEAT = Struct("<Q")
FIRST_SEAT: Final = SEAT.pack(0)

# Web speaks for a runner in the same types, the other way round, and OPEN carries its generation.
REPLACED: Final = "runner replaced"
ACK_TIMED_OUT: Final = "input acknowledgement timed out"

# Viewers acknowledge in steps of this size: smaller counts would only wake the keeper for nothing.
ACK_STEP: Final = 16 * 1024


def pack(kind: int, payload: bytes = b"") -> bytes:
    return HEAD.pack(kind, len(payload)) + payload


def seats_in(payload: bytes) -> list[bytes]:
    return [payload[at : at + SEAT.size] for at in range(0, len(payload), SEAT.size)]


def event(**fields: object) -> bytes:
    return pack(EVENT, json.dumps(fields).encode())


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | memoryview) -> Iterator[tuple[int, bytes]]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEAD.size:
            kind, length = HEAD.unpack_from(buffer)
            end = HEAD.size + length
            if len(buffer) < end:
                return
            payload = bytes(buffer[HEAD.size : end])
            del buffer[:end]
            yield kind, payload
