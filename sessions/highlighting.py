"""Colouring the lines of a diff, and pairing them for the split view. Imports no Django."""

from collections.abc import Iterator
from functools import cache, lru_cache
from html import escape
from itertools import groupby, zip_longest
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, String, _TokenType

from sessions.patches import Line

# Lexers are regular expressions in Python, and some slow down sharply on a long line.
MAX_LINE = 500
MAX_LEXED_PER_FILE = 40_000

CLASSES = (
    (Keyword, "k"),
    (String, "s"),
    (Comment.Preproc, "k"),
    (Comment, "c"),
    (Number, "n"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Tag, "f"),
)


def highlight(path: str, lines: list[Line]) -> list[str]:
    """One piece of HTML for each line."""
    marked = [escape(line.text) for line in lines]
    lexer = _lexer_for(PurePosixPath(path).name)
    if lexer is None:
        return marked
    allowance = MAX_LEXED_PER_FILE
    for side in _sides(lines):
        texts = [lines[index].text for index in side]
        source = "\n".join(texts) + "\n"
        if len(source) > allowance or max(map(len, texts)) > MAX_LINE:
            continue
        allowance -= len(source)
        tokens = [(kind, text) for _, kind, text in lexer.get_tokens_unprocessed(source)]
        # A few lexers drop or rewrite text, and a reviewer must see all of it.
        if "".join(text for _, text in tokens) == source:
            for index, html in zip(side, _html_lines(tokens), strict=True):
                marked[index] = html
    return marked


def side_by_side(lines: list[Line]) -> list[tuple[int | None, int | None]]:
    """The (left, right) indexes of each row, with None for an empty cell."""
    rows: list[tuple[int | None, int | None]] = []
    removed: list[int] = []
    added: list[int] = []
    notes: list[int] = []

    def end_change() -> None:
        rows.extend(zip_longest(removed, added))
        rows.extend((index, index) for index in notes)
        for run in (removed, added, notes):
            run.clear()

    for index, line in enumerate(lines):
        if line.kind == "removed":
            if added:
                end_change()
            removed.append(index)
        elif line.kind == "added":
            added.append(index)
        elif line.kind == "note":
            notes.append(index)  # "No newline at end of file" can fall between the two runs.
            if not removed:
                end_change()
        else:
            end_change()
            rows.append((index, index))
    end_change()
    return rows


def _sides(lines: list[Line]) -> Iterator[list[int]]:
    """Each hunk's old side, then its new one, whose colours the context lines keep."""
    for is_header, group in groupby(range(len(lines)), lambda index: lines[index].kind == "hunk"):
        if is_header:
            continue
        hunk = list(group)
        if any(lines[index].kind == "removed" for index in hunk):
            yield [index for index in hunk if lines[index].kind in ("removed", "context")]
        if new := [index for index in hunk if lines[index].kind in ("added", "context")]:
            yield new


def _html_lines(tokens: list[tuple[_TokenType, str]]) -> list[str]:
    parts = []
    for name, run in groupby(tokens, lambda token: _class_of(token[0])):
        pieces = escape("".join(text for _, text in run)).split("\n")
        if name:
            pieces = [piece and f'<span class="{name}">{piece}</span>' for piece in pieces]
        parts.append("\n".join(pieces))
    return "".join(parts).split("\n")[:-1]


@cache
def _class_of(kind: _TokenType) -> str:
    return next((name for family, name in CLASSES if kind[: len(family)] == family), "")


@lru_cache(maxsize=4096)
def _lexer_for(filename: str) -> Lexer | None:
    lexer_class = find_lexer_class_for_filename(filename)
    if lexer_class is None:
        return None
    lexer: Lexer = lexer_class(startinline=True)  # A hunk of PHP rarely begins with "<?php".
    return lexer
