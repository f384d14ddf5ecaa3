import re
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from admin_policy.models import Role
from sessions import recordings
from sessions.models import Chapter, ChapterText, SavedWork, Session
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


@pytest.mark.parametrize("query", ["*", '"', "NEAR(", "a OR", "\0", "text:x"])
def test_a_search_is_words_and_never_syntax(owner, host, running, query):
    host.record(running()[1], "something")

    assert "No terminal has shown that" in owner.get("/app/search", {"q": query}).text


def test_under_shared_tenancy_a_viewer_cannot_search_terminals(settings, maintainer, host, running):
    settings.SHARED_TENANCY = True
    host.record(running()[1], "lighthouse")

    assert len(links_found(maintainer, "lighthouse")) == 1
    assert links_found(Person("viewer", Role.VIEWER), "lighthouse") == []


def test_retention_removes_old_recordings_and_nothing_else(owner, host, running):
    old, recent, live = (running()[1] for _ in range(3))
    for session in (old, recent, live):
        host.record(session, "lighthouse")
    Session.objects.update(created_at=timezone.now() - timedelta(days=90))
    for session, days in [(old, 31), (recent, 29)]:
        host.end(session)
        ended = timezone.now() - timedelta(days=days)
        Session.objects.filter(pk=Session.pk_for(session)).update(stopped_at=ended)
    files = [chapter.stored_as for chapter in Chapter.objects.order_by("pk")]

    recordings.remove_old()

    assert [default_storage.exists(name) for name in files] == [False, True, True]
    assert (ChapterText.objects.count(), SavedWork.objects.count()) == (2, 2)
    assert "passed the retention period" in owner.get(f"/app/sessions/{old}/replay").text
