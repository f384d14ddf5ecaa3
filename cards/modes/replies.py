"""Reading what agents answer, and quoting it to other agents."""

import re
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from admin_policy.text import NOT_TEXT, sections
from cards.models import Run
from cards.modes.options import first_fault

QUOTED_LENGTH = 4000
REPLIES = "/etc/crabfleet/replies"
OPENING_FENCE = re.compile(r"(?im)^[ \t]*```[ \t]*json[ \t]*$")
CLOSING_FENCE = re.compile(r"(?m)```[ \t]*$")

Answer = TypeVar("Answer", bound=BaseModel)


class Malformed(Exception):
    """Says what is wrong, for the agent to put right."""


def tagged_word(reply: str, tag: str, words: Sequence[str]) -> str:
    """From the last line such as `VOTE: YES`, however it is decorated."""
    line = rf"(?im)^[^\w\n>]{{0,9}}{tag}[^\w\n]{{1,9}}({'|'.join(words)})[^\w\n]*$"
    if found := re.findall(line, reply):
        return str(found[-1]).lower()
    lines = " or ".join(f"`{tag} {word}`".upper().replace(" ", ": ") for word in words)
    raise Malformed(f"it needs a line of its own that is {lines}")


def split_block(reply: str) -> tuple[str, str | None]:
    """The prose, and the last fenced block of JSON."""
    openings = list(OPENING_FENCE.finditer(reply))
    if not openings:
        return reply, None
    block, *after = CLOSING_FENCE.split(reply[openings[-1].end() :], maxsplit=1)
    return "".join([reply[: openings[-1].start()], *after]).strip(), block


def block_in(reply: str, shape: type[Answer]) -> Answer:
    block = split_block(reply)[1]
    if block is None:
        raise Malformed("it has no fenced ```json block")
    try:
        value = shape.model_validate_json(block)
    except ValidationError as error:
        raise Malformed(f"in its JSON, {first_fault(error)}") from None
    if "\\u0000" in block or NOT_TEXT.search(block):
        raise Malformed("its JSON holds a NUL")
    return value


def whole_reply_path(run: Run) -> str:
    return f"{REPLIES}/{run.key}.md"


def quoted(run: Run) -> str:
    """Its last words, even if it then failed. The whole of a long reply is in every sandbox."""
    text = run.summary
    if len(text) > QUOTED_LENGTH:
        text = f"(The whole of this is in {whole_reply_path(run)}.)\n…{text[-QUOTED_LENGTH:]}"
    lines = "\n".join(f"> {line}" for line in text.splitlines())
    return sections(lines, run.error and f"(It did not finish: {run.error})")
