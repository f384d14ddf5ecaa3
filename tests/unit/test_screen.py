import pytest

from sessions.host.keeper.screen import Screen


@pytest.fixture
def answers():
    return []


@pytest.fixture
def screen(answers):
    return Screen(answers.append)


@pytest.mark.parametrize(
    "query",
    [
        b"\x1b[6n",
        b"\x1b[c",
        b"\x1b[>c",
        b"\x1b[?u",
        b"\x1b[?1007$p",
        b"\x1b]11;?\x07",
        b"\x1b]10;?\x1b\\",
        b"\x1bP$qm\x1b\\",
    ],
)
def test_a_query_is_answered_once_and_kept_from_viewers(screen, answers, query):
    assert screen.feed(b"a" + query + b"b") == b"ab"
    assert len(answers) == 1
    assert query not in screen.snapshot()


def test_a_query_split_between_reads_is_cancelled_for_viewers(screen, answers):
    assert screen.feed(b"a\x1b[6") + screen.feed(b"nb") == b"a\x1b[6\x18b"
    assert answers == [b"\x1b[1;2R"]


def test_scrollback_holds_thousands_of_lines_and_no_more(screen):
    screen.feed(b"".join(b"line %d\r\n" % number for number in range(100_000)))

    assert 3000 < screen.snapshot().count(b"line ") < 10_000


def test_the_last_line_is_output_and_not_the_prompt(screen):
    screen.feed("$ make\r\n\x1b[32m3 passed\x1b[0m\r\n───\r\n\r\n/workspace $ ".encode())

    assert screen.last_line() == "3 passed"


def test_a_full_screen_programs_last_picture_outlives_it(screen):
    screen.feed(b"before\r\n\x1b[?1049h\x1b[?1000h\x1b[Hinside")

    screen.feed(screen.modes_off())

    assert b"before\r\ninside" in screen.flowing_text()
    assert b"?1000h" not in screen.snapshot()
