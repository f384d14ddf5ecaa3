"""Checking what people type. Too long is refused, never cut."""

import re
from collections.abc import Collection

from admin_policy.errors import BadInput, TooLarge
from admin_policy.git import is_branch_name
from admin_policy.text import NOT_TEXT, UNPRINTABLE, one_line

MAX_PROMPT_BYTES = 1024 * 1024
MAX_BRANCH = 120


def clean_prompt(value: str | None, name: str = "prompt", *, required: bool = False) -> str:
    text = re.sub(r"\r\n?", "\n", value or "").removeprefix("\ufeff").strip()
    _check(text, name, required)
    if len(text.encode()) > MAX_PROMPT_BYTES:
        raise TooLarge(f"{name} is longer than the limit of 1 MiB")
    return text


def clean_line(value: str | None, name: str, limit: int, *, required: bool = False) -> str:
    text = " ".join((value or "").split())
    _check(text, name, required)
    if len(text) > limit:
        raise BadInput(f"{name} is longer than the limit of {limit} characters")
    return UNPRINTABLE.sub("\ufffd", text)


def clean_branch(value: str | None) -> str:
    """Empty stands for the repo's default branch."""
    branch = clean_line(value, "branch", MAX_BRANCH).removeprefix("refs/heads/")
    if branch and not is_branch_name(branch):
        raise BadInput(f"“{branch}” is not a valid branch name")
    return branch


def clean_choice(value: str | None, name: str, choices: Collection[str], default: str = "") -> str:
    wanted = (value or "").strip().lower() or default.lower()
    for choice in choices:
        if choice.lower() == wanted:
            return choice
    raise BadInput(f"{name} must be one of {', '.join(choices)}, not “{one_line(wanted, 40)}”")


def whole_number(text: str | None, default: int = 0) -> int:
    """For a value in a link or a hidden field, which nobody types."""
    return int(text) if text and text.isascii() and text.isdecimal() and len(text) < 19 else default


def require_text(text: str, name: str) -> None:
    """PostgreSQL can neither store nor look up anything else."""
    if NOT_TEXT.search(text):
        raise BadInput(
            f"{one_line(name, 80)} holds a NUL or half a surrogate pair, which is not text"
        )


def _check(text: str, name: str, required: bool) -> None:
    if required and not text:
        raise BadInput(f"{name} is required")
    require_text(text, name)
