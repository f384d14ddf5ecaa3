"""Making text from agents and other programs safe to store and show. Imports no Django."""

import re

ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Control characters other than tab and newline, and halves of surrogate pairs.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# What PostgreSQL cannot store.
NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub("", ESCAPE_SEQUENCE.sub("", text))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def one_line(text: str, limit: int = 500) -> str:
    return shorten(" ".join(printable(text).split()), limit)


def headline(text: str, limit: int) -> str:
    """The first line with words in it, less any Markdown heading marks."""
    first = re.search(r"[^\s#].*", text)
    return one_line(first[0] if first else text, limit)


def sections(*parts: str | None) -> str:
    """Those that are not empty, with a blank line between."""
    return "\n\n".join(filter(None, parts))
