import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions.wire.cfr1 import Frame, Type, decode, encode

seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)
names = st.from_regex(rb"[A-Za-z0-9_-]{1,80}", fullmatch=True)


@pytest.mark.parametrize(
    ("example", "frame"),
    [
        ("43465231 05 02 6131 02 6737 68690d", Frame(Type.INPUT, b"a1", b"g7", b"hi\r")),
        ("43465231 06 02 6131 02 6737 01", Frame(Type.ACK, b"a1", b"g7", b"\x01")),
        ("43465231 06 02 6131 02 6737 00 62757379", Frame(Type.ACK, b"a1", b"g7", b"\x00busy")),
        ("43465231 04 00 6f6b0d0a", Frame(Type.OUTPUT, b"", b"", b"ok\r\n")),
    ],
)
def test_the_contracts_examples(example, frame):
    assert (decode(bytes.fromhex(example)), encode(frame)) == (frame, bytes.fromhex(example))


@pytest.mark.parametrize(
    "example",
    [
        "43465231 01 02 6131 68690d",  # Version 1's input and acknowledgement.
        "43465231 02 02 6131 01",
        "43465231 04 01 61 6f6b",  # Output with an id.
        "43465231 06 00 02 6737 01",  # No id.
        "43465231 06 02 6120 02 6737 01",  # A space in the id.
        "43465231 06 02 6131 03 6737",  # Cut short.
    ],
)
def test_other_frames_are_dropped(example):
    assert decode(bytes.fromhex(example)) is None


@seeded
@given(st.builds(Frame, st.sampled_from([Type.INPUT, Type.ACK]), names, names, st.binary()))
def test_a_frame_survives_a_round_trip(frame):
    assert decode(encode(frame)) == frame


@seeded
@given(st.integers(0, 8), st.lists(st.sampled_from(b"\x00\x01\x02\x51a -\xff"), max_size=12))
def test_whatever_is_accepted_was_spelt_exactly(kind, rest):
    message = b"CFR1" + bytes([kind, *rest])
    frame = decode(message)
    assert frame is None or encode(frame) == message
