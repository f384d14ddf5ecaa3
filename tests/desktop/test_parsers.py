import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relays.rfb import clipboard, folder_messages
from relays.rfb.framing import Framer, encodings_in
from relays.rfb.gate import InputGate
from relays.rfb.protocol import FolderOp, ProtocolError
from tests.desktop.support.shares import ROOT

HELLO = b"RFB 003.008\n\x01\x01"
quickly = settings(deadline=None, max_examples=60, database=None)


def fixed(kind, length):
    return st.binary(min_size=length - 1, max_size=length - 1).map(lambda b: bytes([kind]) + b)


def counted(layout, *head, unit=1):
    return st.binary(max_size=48).map(
        lambda b: struct.pack(layout, *head, len(b) // unit) + b[: len(b) // unit * unit]
    )


def extended_clipboard(flags, payload=b""):
    return struct.pack(">B3xiI", 6, -4 - len(payload), flags) + payload


watching = st.one_of(
    fixed(0, 20),
    fixed(3, 10),
    fixed(150, 10),
    fixed(201, 4),
    counted(">B7xB", 248),
    counted(">BxH", 2, unit=4).filter(lambda message: -316 not in encodings_in(message)),
)
acting = st.one_of(
    fixed(4, 8),
    fixed(5, 6),
    fixed(250, 4),
    fixed(0, 11).map(lambda message: b"\xff" + message),
    counted(">B3xi", 6),
    st.binary().map(lambda data: extended_clipboard(clipboard.PROVIDE | 1, data)),
    counted(">B5xBx", 251, unit=16),
    counted(">BB6xH", 202, FolderOp.MAKE_FOLDER),
    counted(">BB6xI", 202, FolderOp.CHUNK),
)
conversations = st.lists(st.tuples(st.just(True), watching) | st.tuples(st.just(False), acting))


def in_pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@quickly
@given(conversations, st.integers(1, 40))
def test_messages_are_found_however_the_stream_is_cut(conversation, size):
    messages = [message for _, message in conversation]
    framer = Framer()
    pieces = in_pieces(b"".join(messages), size)
    assert [found for piece in pieces for found in framer.feed(piece)] == messages


@quickly
@given(conversations, st.integers(1, 40), st.booleans())
def test_the_gate_passes_input_only_with_control(conversation, size, can_control):
    gate = InputGate(can_control=can_control)
    pieces = in_pieces(HELLO + b"".join(message for _, message in conversation), size)
    allowed = [message for harmless, message in conversation if harmless or can_control]
    assert b"".join(map(gate.feed, pieces)) == HELLO + b"".join(allowed)


@quickly
@given(st.lists(st.binary(max_size=24) | watching | acting))
def test_no_bytes_get_input_through_a_closed_gate(pieces):
    gate, passed = InputGate(can_control=False), b""
    gate.feed(HELLO)
    with suppress(ProtocolError):
        for piece in pieces:
            passed += gate.feed(piece)
    messages = Framer().feed(passed)
    assert b"".join(messages) == passed
    assert all(m[0] in (0, 2, 3, 150, 201, 248) or clipboard.is_capabilities(m) for m in messages)


def test_losing_control_lets_go_of_keys_and_buttons_and_drops_a_half_sent_key():
    def key(down, keysym):
        return struct.pack(">B?2xI", 4, down, keysym)

    def qemu_key(down, keysym, code):
        return struct.pack(">BBHII", 255, 0, down, keysym, code)

    gate = InputGate(can_control=True)
    gate.feed(HELLO + key(1, 97) + key(1, 98) + key(0, 98) + qemu_key(1, 99, 46))
    gate.feed(struct.pack(">BBHH", 5, 1, 7, 9) + key(1, 100)[:5])

    releases = gate.set_control(False)

    assert releases == key(0, 97) + qemu_key(0, 99, 46) + struct.pack(">BBHH", 5, 0, 7, 9)
    assert gate.feed(key(1, 100)[5:]) == b""
    assert gate.set_control(True) + gate.feed(key(1, 101)) == key(1, 101)


@pytest.mark.parametrize("can_control", [True, False])
def test_the_gate_counts_the_keys_and_clicks_that_pass(can_control):
    gate = InputGate(can_control=can_control)
    gate.feed(HELLO + struct.pack(">B?4H", 3, True, 0, 0, 1, 1) + struct.pack(">BBHH", 5, 0, 7, 9))
    assert gate.presses == 0
    gate.feed(struct.pack(">B?2xI", 4, True, 97) + struct.pack(">BBHH", 5, 1, 7, 9))
    assert gate.presses == (2 if can_control else 0)


def test_the_gate_makes_every_viewer_share_and_keeps_pointer_messages_one_length():
    passed = InputGate(can_control=True).feed(HELLO[:-1] + struct.pack(">xBxH2i", 2, 2, -316, 7))
    assert passed == HELLO + struct.pack(">BxHi", 2, 1, 7)


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        (b"RFB 003.003\n", "Only RFB 3.8"),
        (b"RFB 003.008\n\x02", "security type None"),
        (HELLO + b"\x09", "Unknown message type 9"),
        (HELLO + b"\xff\x01", "Unknown message type 255"),
        (HELLO + struct.pack(">B3xi", 6, -(2**31)), "clipboard message may have"),
        (HELLO + struct.pack(">BB6xI", 202, 4, 2**20), "chunk may have 262144"),
        (HELLO + struct.pack(">BB6xH", 202, 1, 5000), "path may have 4096"),
    ],
)
def test_what_cannot_be_followed_is_refused_from_its_header(stream, reason):
    with pytest.raises(ProtocolError, match=reason):
        InputGate(can_control=True).feed(stream)


@quickly
@given(st.text(), st.integers(0, 2**32 - 1), st.integers(0, 2**64 - 1), st.integers(0, 2**32 - 1))
def test_a_folder_read_keeps_its_fields(path, request_id, offset, size):
    head = struct.pack(">BB2xIH", 202, 2, request_id, len(path.encode()))
    (message,) = Framer().feed(head + path.encode() + struct.pack(">QI", offset, size))
    expected = folder_messages.Request(FolderOp.READ, request_id, path, offset, size)
    assert folder_messages.parse(message) == expected


@quickly
@given(st.integers(0, 8), st.integers(0, 20), st.binary(min_size=32, max_size=64))
def test_any_folder_message_is_parsed_or_refused(op, length, rest):
    with suppress(ProtocolError):
        for message in Framer().feed(struct.pack(">BB6xH", 202, op, length) + rest)[:1]:
            assert folder_messages.parse(message).op == op


@quickly
@given(st.text().filter(lambda text: "\r" not in text and "\0" not in text))
def test_any_text_crosses_the_extended_clipboard(text):
    host = clipboard.Exchange()
    host.extend()
    host.offer(text)
    provided, _ = host.receive(extended_clipboard(clipboard.REQUEST | 1))
    assert clipboard.Exchange().receive(provided) == (b"", text)


def test_clipboard_text_over_the_limit_is_dropped():
    data = zlib.compress(struct.pack(">I", 2**22) + b"a" * 2**22)
    message = extended_clipboard(clipboard.PROVIDE | 1, data)
    assert clipboard.Exchange().receive(message) == (b"", None)


def test_the_gate_needs_only_the_standard_library():
    subprocess.run([sys.executable, "-S", "-c", "import relays.rfb.gate"], cwd=ROOT, check=True)
