from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions.wire import frames, link
from sessions.wire.frames import Type
from sessions.wire.job import Status, load

EXAMPLES = [
    (Type.HELLO, "", b"", "4359 02 01 00000000 00000000"),
    (
        Type.SUBSCRIBE,
        "IS-7",
        frames.SUBSCRIPTION.pack(13, 0, 0, 100, 30),
        "4359 02 0a 04000000 49532d37 14000000 0d000000 00000000 00000000 64000000 1e000000",
    ),
    (Type.INPUT, "IS-7", b"ls\r", "4359 02 1e 04000000 49532d37 03000000 6c730d"),
    (Type.OUTPUT, "IS-7", b"ok\r\n", "4359 02 14 04000000 49532d37 04000000 6f6b0d0a"),
    (Type.ACK, "IS-7", frames.COUNT.pack(4), "4359 02 3e 04000000 49532d37 04000000 04000000"),
    (
        Type.RESIZE,
        "IS-7",
        frames.SIZE.pack(80, 24),
        "4359 02 20 04000000 49532d37 08000000 50000000 18000000",
    ),
    (Type.UNSUBSCRIBE, "IS-7", b"", "4359 02 0b 04000000 49532d37 00000000"),
    (Type.PING, "", b"*", "4359 02 3c 00000000 01000000 2a"),
]


@pytest.mark.parametrize(("kind", "session", "payload", "expected"), EXAMPLES)
def test_the_example_frames(kind, session, payload, expected):
    assert frames.encode(kind, session, payload) == bytes.fromhex(expected)
    assert frames.decode(bytes.fromhex(expected)) == (kind, session, payload)


def test_the_example_event():
    assert frames.encode_json(Type.EVENT, "IS-7", type="input-accepted") == bytes.fromhex(
        "4359 02 16 04000000 49532d37 19000000 7b2274797065223a22696e7075742d6163636570746564227d"
    )


@settings(derandomize=True)
@given(st.sampled_from(Type), st.text(max_size=9), st.binary(), st.data())
def test_a_damaged_frame_is_refused_or_means_exactly_its_bytes(kind, session, payload, data):
    whole = frames.encode(kind, session, payload)
    assert frames.decode(whole) == (kind, session, payload)
    at = data.draw(st.integers(0, len(whole)))
    damaged = whole[:at] + data.draw(st.binary(max_size=2)) + whole[at + 1 :]

    with suppress(frames.InvalidFrame):
        assert frames.encode(*frames.decode(damaged)) == damaged


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 255), st.binary())), st.integers(1, 20))
def test_link_messages_survive_any_split(messages, step):
    stream = b"".join(link.pack(*message) for message in messages)
    decoder = link.Decoder()

    pieces = (stream[start : start + step] for start in range(0, len(stream), step))
    assert [message for piece in pieces for message in decoder.feed(piece)] == messages


def test_messages_cross_between_older_and_newer_keepers():
    assert load(Status, {"phase": "saving", "added_later": 1}) == Status(phase="saving")
