import re

import pytest

from admin_policy.models import Role
from sessions.models import Chapter
from tests.web.conftest import Person


def links_found(person, query):
    return re.findall(r'href="(.*?/replay/.*?)"', person.get("/app/search", {"q": query}).text)


@pytest.mark.parametrize("query", ["connection refused", '  "CONNECTION: refused ', "eu_west"])
def test_search_leads_to_the_moment_of_the_first_mention(owner, host, running, query):
    session = running()[1]
    host.record(session, "connection made\r\n", "then refused\r\n")
    for starts in (30, 30, 60):
        pieces = ["wait\r\n", "\x1b[31mconnec", "tion\x1b[0m\x1b[1Crefused in eu_west <b>", "\r\n"]
        host.record(session, *pieces, starts=starts)

    [link] = links_found(owner, query)

    assert 'data-moment="32.0"' in owner.get(link).text
    assert "&lt;b&gt;" in owner.get("/app/search", {"q": query}).text
    assert Chapter.objects.count() == 3


@pytest.mark.parametrize("query", ["*", '"', "NEAR(", "a OR", "\1", "text:x"])
def test_a_search_is_words_and_never_syntax(owner, host, running, query):
    host.record(running()[1], "something")

    assert "No terminal has shown that" in owner.get("/app/search", {"q": query}).text


def test_under_shared_tenancy_a_viewer_cannot_search_terminals(settings, maintainer, host, running):
    settings.SHARED_TENANCY = True
    host.record(running()[1], "lighthouse")

    assert len(links_found(maintainer, "lighthouse")) == 1
    assert links_found(Person("viewer", Role.VIEWER), "lighthouse") == []
