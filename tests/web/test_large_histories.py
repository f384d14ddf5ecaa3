"""The short cuts that keep lists and sums quick give what the long way would."""

from datetime import timedelta
from importlib import import_module

from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from admin_policy import paging
from cards.models import Card, CardEvent
from sessions.models import DailyUsage
from tests.web.test_costs import reply

SESSIONS = "/api/interactive-sessions"


def test_pages_mingle_own_and_shared_sessions(owner, maintainer, repo, monkeypatch):
    for module in (paging, import_module("sessions.api")):
        monkeypatch.setattr(module, "PAGE_SIZE", 2)
    keys = [person.open_session()["id"] for person in [owner, maintainer] * 3]
    for key in keys[1], keys[5]:
        maintainer.ok("post", f"{SESSIONS}/{key}/grants", principal="owner", role="controller")

    listed, before = [], ""
    while before is not None:
        page = owner.get(f"{SESSIONS}?before={before}").json()
        listed, before = listed + page["sessions"], page["next"]

    assert [each["id"] for each in listed] == [key for key in reversed(keys) if key != keys[3]]
    assert all(each["canControl"] for each in listed)
    assert owner.ok("get", "/api/fleet")["fleet"]["totals"]["sessions"] == 5


def test_logs_are_each_cards_own_newest_events(owner, repo):
    long, short = (Card.objects.get(pk=Card.pk_for(owner.write_card())) for _ in range(2))
    noon = timezone.now().replace(hour=12, minute=3, second=4)
    CardEvent.objects.bulk_create(
        CardEvent(card=card, message=f"{card} {number}", created_at=noon)
        for number in range(100)
        for card in (long, short)
        if card is long or number < 2
    )

    of_short, of_long = (card["logs"] for card in owner.ok("get", "/api/cards")["cards"])

    assert of_long == [f"12:03:04 {long} {number}" for number in range(20, 100)]
    assert of_short == [str(event) for event in short.events.order_by("pk")]


def test_daily_sums_follow_replies_and_prices_and_are_made_on_upgrade(owner, host, running):
    _, session = running()
    now, earlier, unknown = reply(), reply(), reply("home-made")
    earlier.time = now.time - timedelta(days=2).total_seconds()
    host.report(session, spending=[now, earlier])
    host.report(session, spending=[now, unknown])

    def usage():
        return owner.ok("get", "/api/usage")

    recorded = usage()
    assert (recorded["total"]["inputTokens"], recorded["total"]["costUsd"]) == (3 * 10**6, None)
    assert next(day for day in recorded["byDay"].values() if day["inputTokens"])["costUsd"] == 3.5

    DailyUsage.objects.all().delete()
    import_module("sessions.migrations.0011_sum_past_usage").sum_past_usage(apps, None)
    assert usage() == recorded

    price = {"model": "home-made", "input": 1, "cached_input": 1, "output": 20}
    owner.post("/admin/fleet_sessions/modelprice/add/", price)
    assert usage()["total"]["costUsd"] == 10


def test_the_inbox_reads_no_card_again_for_a_field(owner, host, running):
    def queries():
        with CaptureQueriesContext(connection) as made:
            items = owner.ok("get", "/api/inbox")["items"]
        return len(items), len(made)

    _, when_empty = queries()
    host.end(running()[1])
    host.end(running()[1], paths=())
    host.end(running()[1], "failed", paths=())

    assert queries() == (3, when_empty)
