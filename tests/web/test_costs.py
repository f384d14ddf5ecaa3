import time
import uuid
from datetime import timedelta

from django.utils import timezone

from admin_policy.models import Policy
from cards.scheduler import start_queued_runs
from sessions.models import Usage
from sessions.wire.reports import Spending


def reply(model="gpt-4o", cached=0):
    tokens = {"input_tokens": 1_000_000, "cached_tokens": cached, "output_tokens": 100_000}
    return Spending(id=uuid.uuid4(), time=time.time(), model=model, **tokens)


def set_policy(**fields):
    Policy.current()
    Policy.objects.update(**fields)


def test_a_reply_reported_twice_is_counted_once_at_the_list_price(owner, host, running):
    key, session = running()
    replies = [reply(cached=400_000)]

    host.report(session, spending=replies)
    host.report(session, spending=replies)

    card = owner.card(key)
    # OpenAI's list: $2.50 for input, $1.25 if cached, and $10 for output, each per million.
    usage = {"inputTokens": 10**6, "cachedTokens": 400_000, "outputTokens": 10**5, "costUsd": 3.0}
    assert card["usage"] == card["run"]["usage"] == usage


def test_an_unknown_price_is_unknown_until_an_owner_gives_one(owner, host, running):
    key, session = running()
    host.report(session, spending=[reply("home-made")])
    assert owner.card(key)["usage"]["costUsd"] is None
    assert "<dt>Cost</dt><dd>unknown" in owner.get(f"/app/cards/{key}").text

    price = {"model": "home-made", "input": 1, "cached_input": 1, "output": 20}
    owner.post("/admin/fleet_sessions/modelprice/add/", price)

    assert owner.card(key)["usage"]["costUsd"] == 3


def test_an_owner_sees_everyones_sums_but_not_their_cards(owner, maintainer, host, running):
    keys = {}
    for person in (owner, maintainer):
        keys[person], session = running(person)
        host.report(session, spending=[reply()])

    for person, people in [(owner, ["maintainer", "owner"]), (maintainer, ["maintainer"])]:
        usage = person.ok("get", "/api/usage")
        assert sorted(usage["byPerson"]) == people
        assert usage["byRepo"]["acme/demo"]["costUsd"] == 3.5 * len(people)
        assert [name.split()[0] for name in usage["byCard"]] == [keys[person]]
        assert f"${3.5 * len(people):.2f}" in person.get("/app/costs").text


def test_a_daily_budget_holds_one_persons_work_until_the_next_day(owner, maintainer, host, running):
    set_policy(daily_budget=3)
    _, session = running()
    host.report(session, spending=[reply()])

    assert "Today's budget" in host.order(session).json()["egress"]["pause_reason"]
    held = owner.act(owner.write_card(), "start")
    assert held["run"]["waitingFor"] == "Today's budget of $3.00 is spent."
    assert maintainer.act(maintainer.write_card(), "start")["lane"] == "Running"

    Usage.objects.update(time=timezone.now() - timedelta(days=1))
    start_queued_runs()
    assert owner.card(held["id"])["lane"] == "Running"


def test_a_pulse_is_not_enough_once_another_session_has_spent_the_budget(host, running):
    set_policy(daily_budget=3)
    idle, spender = (running()[1] for _ in range(2))
    pulse = {"activity": "idle", "last_line": "$", "memory_mb": 9, "processes": 2, "disk_mb": 1}

    def wanted():
        return host.post("/internal/pulses", {idle: pulse}, "application/json").json()["report"]

    assert wanted() == []
    host.report(spender, spending=[reply()])
    assert wanted() == [idle]


def test_a_budget_is_not_passed_unseen_at_an_unknown_price(host, running):
    set_policy(card_budget=100)
    _, session = running()

    host.report(session, spending=[reply("home-made")])

    assert "home-made has no known price" in host.order(session).json()["egress"]["pause_reason"]
