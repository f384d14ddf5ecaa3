import pytest

from relays.sender_tags import LineTracker

TAG = b'<sender name="Ada"/> '


def sent(*frames, name="Ada"):
    tracker = LineTracker()
    return [b"".join(tagged) if (tagged := tracker.take(keys, name)) else keys for keys in frames]


@pytest.mark.parametrize(
    ("frames", "last"),
    [
        ([b"hello\n"], TAG + b"hello\n"),
        ([b"hello\r\n"], TAG + b"hello\r\n"),
        ([b"he", b"lo\x7fp", b"\r"], b"\x15" + TAG + b"help\r"),
        ([b"wrong\x03", b"also\x15", b"right\r"], TAG + b"right\r"),
        ([b"a\x1b[I\x1bOA\x1b[<0;1;1M", b"b\r"], b"\x15" + TAG + b"ab\r"),
        ([b"\xed\x95", b"\x9c\xea\xb8\x80\x7f", b"\r"], b"\x15" + TAG + "한\r".encode()),
        ([b"one\ntwo\r"], TAG + b"one\\ntwo\r"),
        ([b"one", b"\x1b\r", b"two", b"\r"], b"\x15" * 3 + TAG + b"one\\ntwo\r"),
        ([b"\x1b[200~one\r", b"two\x1b[201~", b"\r"], b"\x15" * 3 + TAG + b"one\\ntwo\r"),
        ([b"first\r", b"second\r"], TAG + b"second\r"),
        ([b"  ", b"\r"], b"\r"),
        ([b"x" * 4001, b"\r"], b"\r"),
    ],
)
def test_a_submitted_line_is_tagged(frames, last):
    assert sent(*frames)[-1] == last


def test_a_name_cannot_break_out_of_its_tag():
    [line] = sent(b"hi\r", name="\"/><x y='\x1b[2J&" + "n" * 200)

    assert line == b'<sender name="&quot;/&gt;&lt;x y=&apos;&amp;' + b"n" * 110 + b'"/> hi\r'
