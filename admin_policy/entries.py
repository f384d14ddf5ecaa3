"""Reading allowlist entries as people type and paste them.

A wrong guess would let a stranger in, so what could be either a name or a login is refused.
"""

import re
import unicodedata

from admin_policy.errors import BadInput
from admin_policy.models import Role
from admin_policy.text import one_line

LOGIN = r"[a-z0-9](?:[a-z0-9._-]{0,118}[a-z0-9])?"
EMAIL = r"(?=.{3,320}$)[a-z0-9.!#$%&'*+=?^_`{|}~-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)+"
ENTRY = re.compile(rf"@{LOGIN}(?:/{LOGIN})?|{EMAIL}")
GITHUB_PAGE = re.compile(r"(?:https?://)?(?:www\.)?github\.com/(?:orgs/([^/]+)/teams/)?([^/]+)/?")
LIST_MARK = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
SEPARATOR = re.compile(r"[,;\t]")
COLUMN_TITLES = {"email", "e-mail", "entry", "github", "login", "name", "role", "user", "username"}
ROLE_LIKE = {*Role.values, "admin", "editor", "guest", "member", "user"}
MAX_PASTE = 200_000


def clean_entry(text: str) -> str:
    """`@login`, `@org/team` or an email address, in lower case."""
    value = _plain(text).strip(" \t\r\n\"'`<>").removeprefix("mailto:")
    if page := GITHUB_PAGE.fullmatch(value):
        value = "/".join(filter(None, page.groups()))
    if "@" not in value:
        value = f"@{value}"
    if not ENTRY.fullmatch(value) or value.startswith("@github.com/"):
        raise BadInput(f"“{one_line(text, 60)}” is not @login, @org/team or an email address")
    return value


def parse_entries(text: str, default_role: str) -> dict[str, str]:
    """Each entry with its role. A role at the end of a line is for that line's entries."""
    if len(text) > MAX_PASTE:
        raise BadInput(f"the list is longer than the limit of {MAX_PASTE:,} characters")
    entries: dict[str, str] = {}
    lines = _plain(text).splitlines()
    for number, line in enumerate(lines, 1):
        cells = [
            cell.replace('"', " ").split() for cell in SEPARATOR.split(LIST_MARK.sub("", line))
        ]
        if not entries and len(lines) > 1 and all(set(cell) <= COLUMN_TITLES for cell in cells):
            continue
        try:
            words, role = _words_and_role(cells)
            entries |= dict.fromkeys(map(clean_entry, words), role or default_role)
        except BadInput as error:
            raise BadInput(f"line {number}: {error}") from None
    if not entries:
        raise BadInput("enter at least one @login, @org/team or email address")
    return entries


def _words_and_role(cells: list[list[str]]) -> tuple[list[str], str]:
    cells, role = [cell for cell in cells if cell], ""
    if sum(map(len, cells)) > 1 and cells[-1][-1].strip("()") in Role.values:
        role = cells[-1].pop().strip("()")
    words = [word for cell in cells for word in cell]
    marked = [word for word in words if "@" in word or "/" in word]
    if any(word.startswith("<") for word in marked):  # Ada Lovelace <ada@example.org>
        return marked, role
    # A bare word is a login only in a plain list of them, with nothing else that it could be.
    plain_list = all(len(cell) < 2 for cell in cells) and "@" not in "".join(words)
    for word in words:
        if word not in marked and len(words) > 1 and (not plain_list or word in ROLE_LIKE):
            raise BadInput(
                f"“{one_line(word, 60)}” may be a name or a role; write a login as @login"
            )
    return words, role


def _plain(text: str) -> str:
    """Without the invisible characters and odd spaces that come along with copied text."""
    visible = (each for each in text if unicodedata.category(each) != "Cf")
    return "".join(visible).replace("\xa0", " ").lower()
