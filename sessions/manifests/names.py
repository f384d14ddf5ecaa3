import re

MAX_NAME = 48


def safe_name(text: str) -> str:
    """A name that is harmless in a file name and as a shell word. It may come out empty."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:MAX_NAME].rstrip(".-")


def repo_name(text: str) -> str:
    # Lower case, because two names must not share a file on macOS or Windows.
    return safe_name(text.lower())
