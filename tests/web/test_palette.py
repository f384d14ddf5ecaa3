import re

import pytest


def found(person, words):
    page = person.get("/app/palette", {"q": words}).text
    return [url.removeprefix("/app/") for url in re.findall(r'data-url="([^"]+)"', page)]


@pytest.fixture(autouse=True)
def _work(owner, repo):
    owner.write_card("Polish the <b>lighthouse</b>")
    owner.write_card("Sweep the pier")
    owner.open_session(command="bash", purpose="Lighthouse logs")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", ["cards/CY-102", "cards/CY-101", "sessions/IS-101"]),
        ("  LIGHTHOUSE ", ["cards/CY-101", "sessions/IS-101"]),
        ("acme pier", ["cards/CY-102"]),
        ("is-101", ["sessions/IS-101"]),
        ("102", ["cards/CY-102"]),
        ("command palette", ["/docs/browser#the-command-palette"]),
        ("%\0" + "9" * 5000, []),
    ],
)
def test_it_finds_by_title_repo_and_id(owner, words, expected):
    assert found(owner, words) == expected


def test_it_finds_only_what_the_person_may_see(owner, maintainer):
    assert found(maintainer, "") == found(maintainer, "CY-101") == found(maintainer, "IS-101") == []

    grants = "/api/interactive-sessions/IS-101/grants"
    owner.ok("post", grants, principal="maintainer", role="viewer")
    assert found(maintainer, "lighthouse") == ["sessions/IS-101"]


def test_titles_stay_text(owner):
    assert "&lt;b&gt;lighthouse" in owner.get("/app/palette").text
