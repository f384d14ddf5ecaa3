import html
import re

import pytest

from sessions.highlighting import highlight, side_by_side
from sessions.patches import numbered_lines

HUNK = "@@ -1 +1 @@"


def diff(*texts):
    return numbered_lines("\n".join([HUNK, *texts, ""]))


def test_tokens_get_their_classes():
    assert highlight("src/a.py", diff("+def go(): return 1, 'a'  # <b>")) == [
        HUNK,
        '<span class="k">def</span> <span class="f">go</span>(): <span class="k">return</span> '
        '<span class="n">1</span>, <span class="s">&#x27;a&#x27;</span>  '
        '<span class="c"># &lt;b&gt;</span>',
    ]


def test_each_side_of_each_hunk_is_lexed_as_a_whole():
    marked = highlight("a.py", diff('-x = """', "-pass", "+pass", '+y = """', HUNK, "+pass"))
    assert marked[2] == '<span class="s">pass</span>'
    assert marked[3] == marked[6] == '<span class="k">pass</span>'


@pytest.mark.parametrize(
    "path",
    [
        "a.py",
        "a.html",
        "a.md",
        "a.c",
        "a.rb",
        "a.php",
        "a.yaml",
        "a.json",
        "a.tsx",
        "a.robot",
        "Makefile",
        "a.zzz",
    ],
)
def test_the_text_survives_exactly(path):
    lines = diff(
        "+", "+\ufeff\t<script>a && 'b'</script>  ", "-/* é\u2028", " ```py", " x", " ```", "+"
    )
    marked = highlight(path, lines)
    bare = [re.sub(r'<span class="[kscnf]">|</span>', "", line) for line in marked]
    assert bare == [html.escape(line.text) for line in lines]


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("a.unknown", ["+if a < 1:"]),
        ("a.py", ["+if a < 1:", "+" + "1" * 501]),
        ("a.py", ["+if a < 1: return a + 1"] * 3000),
        ("a.py", ["\\ No newline at end of file"]),
    ],
)
def test_what_is_not_lexed_is_escaped(path, texts):
    lines = diff(*texts)
    assert highlight(path, lines) == [html.escape(line.text) for line in lines]


def test_many_small_hunks_share_one_allowance():
    marked = highlight("a.py", diff(*[HUNK, "+return some_long_name + another_long_name"] * 1500))
    assert "<span" in marked[2]
    assert "<span" not in marked[-1]


def test_removed_runs_pair_with_the_added_run_after_them():
    rows = side_by_side(diff("-a", "-b", "+c", " d", "+e", "-f"))
    assert rows == [(0, 0), (1, 3), (2, None), (4, 4), (None, 5), (6, None)]


def test_a_note_does_not_part_a_changed_last_line():
    rows = side_by_side(diff("-a", "\\ No newline at end of file", "+a"))
    assert rows == [(0, 0), (1, 3), (2, 2)]
