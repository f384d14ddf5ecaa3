import itertools

from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode

from crabfleet import binary_frames

LIMIT = 70_000
sizes = st.sampled_from([0, 1, 5, 125, 126, 127, 65_535, 65_536, LIMIT, LIMIT + 1])
kinds = st.sampled_from([Opcode.BINARY, Opcode.BINARY, Opcode.TEXT, Opcode.CONT])
frames = st.tuples(kinds, sizes, st.booleans(), st.booleans())


def payload(size):
    return (bytes(range(251)) * 300)[:size]


@given(st.lists(frames, max_size=6), st.lists(st.integers(1, 20) | sizes.filter(bool)))
def test_whole_binary_messages_come_out_however_the_stream_is_cut(described, cuts):
    stream, messages, others = b"", [], b""
    for kind, size, is_last, is_masked in described:
        raw = Frame(kind, payload(size), is_last).serialize(mask=is_masked)
        stream += raw
        if kind == Opcode.BINARY and is_last and is_masked and size <= LIMIT:
            messages.append(payload(size))
        else:
            others += raw
    delivered, passed_on = [], []
    reader = binary_frames.Reader(delivered.append, passed_on.append, LIMIT)

    for start, end in itertools.pairwise([0, *itertools.accumulate(cuts), None]):
        reader.feed(stream[start:end])

    assert (delivered, b"".join(passed_on)) == (messages, others)


@given(sizes)
def test_a_header_is_as_another_library_writes_it(size):
    expected = Frame(Opcode.BINARY, payload(size)).serialize(mask=False)

    assert binary_frames.header(size) + payload(size) == expected
