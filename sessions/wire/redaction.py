"""Removing secrets from what other systems say, before it is stored or shown."""

import re
from collections.abc import Iterable
from typing import Any

from admin_policy.text import UNPRINTABLE

LONGEST_READ, LONGEST_KEPT = 64 * 1024, 500
URL = re.compile(r"(?:https?|wss?):(?:\\?/){2}[^\s\"'<>]*", re.IGNORECASE)
VALUE = r"""(?:\\?"[^"]*"?|'[^']*'?|[^\s,;&}\]]+)"""
HEADER = re.compile(
    rf"""\b(?:(?:proxy-)?authorization|(?:x-)?api-key)\\?["']?\s?[:=]\s*(?:\w+ +)?{VALUE}"""
    r"""|\b(?:set-)?cookie\\?["']?\s?:[^\r\n]*|\b(?:bearer|basic) +[\w.~+/=-]+""",
    re.IGNORECASE,
)
SECRET_NAMES = "token|secret|password|passwd|auth|authorization|cookie|credentials?|signature"


def _assignment(endings: str) -> re.Pattern[str]:
    # The name is taken whole before its ending is looked at, so the search stays linear.
    name = rf"(?<![\w.-])(?=[\w.-]{{1,100}}?(?:{endings})(?![\w.-])|(?:{endings})(?![\w.-]))[\w.-]+"
    return re.compile(rf"""{name}\\?["']?\s?[:=]\s*{VALUE}""", re.IGNORECASE)


ANY_ASSIGNMENT = _assignment(f"{SECRET_NAMES}|key|code|sig|ticket")
SECRET_KEYS = rf"{SECRET_NAMES}|(?:api|access|private|secret|signing|encryption)[_-]?key"
SECRET_ASSIGNMENT = _assignment(SECRET_KEYS)
SECRET_KEY = re.compile(rf"(?:{SECRET_KEYS}|passphrase)$", re.IGNORECASE)
KNOWN_FORMATS = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}KEY-----|\Z)"
    r"|(?<![\w-])(?:eyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]*|(?:gh[pousr]|github_pat|npm|crab)_[\w-]{16,}"
    r"|(?:sk|xox[abprs]|glpat)-[\w-]{10,}|[sr]k_(?:live|test)_\w{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,})"
    r"|(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)",
    re.DOTALL,
)


def redact_adapter_text(text: str, connections: Iterable[str], ids: Iterable[str]) -> str:
    text = URL.sub("[connection]", text[:LONGEST_READ])
    text = ANY_ASSIGNMENT.sub("[credential]", HEADER.sub("[credential]", text))
    for known, mask in ((connections, "[connection]"), (ids, "[workspace]")):
        if longest_first := sorted(filter(None, known), key=len, reverse=True):
            text = re.sub("|".join(map(re.escape, longest_first)), mask, text)
    return " ".join(UNPRINTABLE.sub(" ", text).split())[:LONGEST_KEPT]


def redact_json(value: Any) -> Any:
    match value:
        case dict():
            return {
                redact_json(key): "[redacted]"
                if SECRET_KEY.search(key[-40:])
                else redact_json(item)
                for key, item in value.items()
            }
        case list():
            return [redact_json(item) for item in value]
        case str():
            for pattern in (HEADER, SECRET_ASSIGNMENT, KNOWN_FORMATS):
                value = pattern.sub("[credential]", value)
    return value
