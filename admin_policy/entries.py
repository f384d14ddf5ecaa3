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
WHOLE_DOMAIN = re.compile(r"\*@.{1,255}|@[a-z0-9.-]{1,255}\.(com|org|net|edu|io|dev)")
LIST_MARK = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
SEPARATOR = re.compile(r"[,;\t]")
COLUMN_TITLES = {"email", "e-mail", "entry", "github", "login", "name", "role", "user", "username"}
ROLE_LIKE = {*Role.values, "admin", "editor", "member", "user", "owners", "maintainers", "viewers"}
MAX_PASTE = 200_000


def clean_entry(text: str) -> str:
    """`@login`, `@org/team` or an email address, in lower case."""
    value = _plain(text).lower().strip(" \t\r\n\"'`<>").removeprefix("mailto:")
    if page := GITHUB_PAGE.fullmatch(value):
        value = "/".join(filter(None, page.groups()))
    if "@" not in value:
        value = f"@{value}"
    if WHOLE_DOMAIN.fullmatch(value):
        raise BadInput(
            f"“{value}” would be a whole domain, and the allowlist names people and teams"
        )
    if not ENTRY.fullmatch(value) or value.startswith("@github.com/"):
        raise BadInput(f"“{one_line(text, 60)}” is not @login, @org/team or an email address")
    return value


def parse_entries(text: str) -> dict[str, str]:
    """Each entry, with the role at the end of its line if there is one."""
    if len(text) > MAX_PASTE:
        raise BadInput(f"the list is longer than the limit of {MAX_PASTE:,} characters")
    entries: dict[str, str] = {}
    lines = _plain(text).splitlines()
    is_table = False
    for number, line in enumerate(lines, 1):
        cells = [
            cell.replace('"', " ").split() for cell in SEPARATOR.split(LIST_MARK.sub("", line))
        ]
        titles = {" ".join(cell).lower() for cell in cells if cell}
        if not entries and len(lines) > 1 and titles & COLUMN_TITLES and "@" not in line:
            is_table = len(titles - {"role"}) > 1
            continue
        try:
            words, role = _words_and_role(cells, in_columns=is_table or "\t" in line.strip())
            entries |= dict.fromkeys(map(clean_entry, words), role)
        except BadInput as error:
            raise BadInput(f"line {number}: {error}") from None
    if not entries:
        raise BadInput("enter at least one @login, @org/team or email address")
    return entries


def _words_and_role(cells: list[list[str]], *, in_columns: bool) -> tuple[list[str], str]:
    cells, role = [cell for cell in cells if cell], ""
    if sum(map(len, cells)) > 1 and _unwrapped(cells[-1][-1]) in Role.values:
        role = _unwrapped(cells[-1].pop())
    words = [word for cell in cells for word in cell]
    bare = [word for word in words if "@" not in word and "/" not in word]
    if roles := [word for word in bare if _unwrapped(word) in ROLE_LIKE]:
        raise BadInput(
            f"“{roles[0]}” looks like a role; owner, maintainer or viewer may end a line"
        )
    # In "Ada Lovelace <ada@example.org>", the words before an address are a name.
    last_address = max((at for at, word in enumerate(words) if word.startswith("<")), default=0)
    words = [word for at, word in enumerate(words) if at >= last_address or word not in bare]
    # Otherwise a bare word is a login only in a plain list, with nothing else that it could be.
    like_a_name = len(words) == 2 and all(word.istitle() for word in words)
    plain_list = all(len(cell) < 2 for cell in cells) and "@" not in "".join(words)
    for word in words:
        if word in bare and len(words) > 1 and (in_columns or like_a_name or not plain_list):
            raise BadInput(f"“{one_line(word, 60)}” may be a name; write a login as @login")
    return words, role


def _unwrapped(word: str) -> str:
    return word.strip("():").lower()


def _plain(text: str) -> str:
    """Without the invisible characters and odd spaces that come along with copied text."""
    visible = (each for each in text if unicodedata.category(each) != "Cf")
    return "".join(visible).replace("\xa0", " ")
