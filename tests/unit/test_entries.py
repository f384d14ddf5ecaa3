import pytest

from admin_policy.entries import parse_entries
from admin_policy.errors import BadInput


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("\ufeff@Ada\r\n\r\n  grace  \r\n", "@ada @grace"),
        ("ada, grace;linus,", "@ada @grace @linus"),
        ("@ada\xa0@grace @Acme/Core", "@ada @grace @acme/core"),
        ("- @ada\n* grace\n3. acme/core", "@ada @grace @acme/core"),
        ("https://github.com/Ada/\ngithub.com/orgs/acme/teams/core", "@ada @acme/core"),
        (
            '"Lovelace, Ada" <Ada@Example.test>; Hopper, Grace <g@example.test>',
            "ada@example.test g@example.test",
        ),
        (
            "mailto:ada@example.test\n\u200bo'hara+ci@example.test",
            "ada@example.test o'hara+ci@example.test",
        ),
        ('Login,Role\r\n"ada",viewer', "@ada"),
        ("@owner", "@owner"),
    ],
)
def test_lists_are_read_as_people_paste_them(pasted, expected):
    assert list(parse_entries(pasted)) == expected.split()


def test_a_line_may_end_with_its_own_role():
    assert parse_entries("ada Owner\n@grace, @linus (maintainer)\nk@example.test\towner\nrob") == {
        "@ada": "owner",
        "@grace": "maintainer",
        "@linus": "maintainer",
        "k@example.test": "owner",
        "@rob": "",
    }


@pytest.mark.parametrize(
    "pasted",
    [
        "Ada Lovelace",
        "Ada\tada@example.test",
        "@ada and @grace",
        "@ada admin",
        "@ada, admin",
        "ada, admin",
        "Ada <a@example.test> (viewer), Bob <b@example.test> (owner)",
        "Ada\tLovelace",
        "Lovelace, Ada",
        "login,team\nalice,platform",
        "owner\nalice",
        "Ada <a@example.test>, bob",
        "@example.com",
        "*@example.test",
        "@ada user",
        "ada@",
        "*@",
        "@a/b/c",
        "@\N{CYRILLIC SMALL LETTER A}da",
        " ",
    ],
)
def test_what_could_admit_a_stranger_is_refused(pasted):
    with pytest.raises(BadInput):
        parse_entries(pasted)
