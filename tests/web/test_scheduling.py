"""Which card starts when."""

from datetime import timedelta

import pytest
from django.utils import timezone

from cards.models import Card
from sessions.wire.orders import WorkflowSource
from sessions.workflows import record_workflow

HOUR = 3_600_000
HOURLY = {"kind": "interval", "everyMs": HOUR}


def start(person, **fields):
    return person.act(person.write_card(**fields), "start")["id"]


def finish(person, host, key):
    session = person.card(key)["run"]["sessionId"]
    host.beat(session)
    host.end(session)


def set_workflow(repo, settings):
    content = f"---\n{settings}\n---\n".encode()
    record_workflow(repo, WorkflowSource(default_branch="main", sha=settings[:40], content=content))


def test_a_free_slot_goes_to_whoever_has_fewest(owner, maintainer, host, repo):
    owner.ok("put", "/api/admin/policy", cap=2)
    first, _, third = [start(owner) for _ in range(3)]
    latecomer = start(maintainer)

    finish(owner, host, first)

    assert (maintainer.card(latecomer)["lane"], owner.card(third)["lane"]) == ("Running", "Todo")


def test_a_repos_own_cap_holds(owner, host, repo):
    set_workflow(repo, "cap: 1")
    first, second = start(owner), start(owner)
    assert owner.card(second)["run"]["waitingFor"] == "acme/demo is at its cap of 1."

    finish(owner, host, first)

    assert owner.card(second)["lane"] == "Running"


def test_a_card_takes_the_repos_policy_unless_it_names_one(owner, repo):
    keys = [owner.write_card(), owner.write_card(policy="open_pr")]

    set_workflow(repo, "policy: Merge_When_Green")

    assert [owner.card(key)["policy"] for key in keys] == ["merge_when_green", "open_pr"]


@pytest.mark.parametrize("asked_early", [False, True])
def test_a_card_starts_once_all_its_prerequisites_are_done(owner, repo, asked_early):
    prerequisites = [owner.write_card(), owner.write_card()]
    key = owner.write_card(dependsOn=[each.lower() for each in prerequisites])
    if asked_early:
        assert "It starts after" in owner.act(key, "start")["run"]["waitingFor"]

    lanes = []
    for each in prerequisites:
        owner.act(each, "move", lane="Done")
        lanes.append(owner.card(key)["lane"])

    assert lanes == ["Todo", "Running"]


def test_cycles_and_other_peoples_cards_are_refused(owner, maintainer, repo):
    first = owner.write_card()
    last = owner.write_card(dependsOn=[owner.write_card(dependsOn=[first])])

    for prerequisite, error in [
        (last, "cycle"),
        (first, "cycle"),
        (maintainer.write_card(), "there is no card"),
    ]:
        reply = owner.send("patch", f"/api/cards/{first}", dependsOn=[prerequisite], title="New")
        assert error in reply.json()["error"]
    assert owner.card(first)["title"] == "Fix it"


def test_missed_occurrences_become_one_run_and_none_overlaps(owner, repo):
    key = owner.write_card(schedule=HOURLY)

    def tick_late():
        Card.objects.update(next_run_at=timezone.now() - timedelta(hours=5))
        return owner.ok("post", "/api/admin/scheduler/tick")

    assert (tick_late()["queued"], tick_late()["skipped"]) == (1, 1)
    assert owner.ok("post", "/api/admin/scheduler/tick")["claimed"] == 0
    card = owner.card(key)
    assert card["run"]["attempt"] == 1
    assert abs(card["nextRunAt"] - card["createdAt"] - HOUR) <= 1


@pytest.mark.parametrize(
    "schedule",
    [HOURLY | {"everyMs": 59_999}, HOURLY | {"startAt": "soon"}, {"kind": "cron"}, "hourly"],
)
def test_a_bad_schedule_is_refused(owner, repo, schedule):
    reply = owner.send("post", "/api/cards", repo="acme/demo", prompt="x", schedule=schedule)

    assert (reply.status_code, "schedule" in reply.json()["error"]) == (400, True)


def test_the_form_sets_a_schedule_and_editing_the_title_keeps_it(owner, repo):
    form = {"repo": "acme/demo", "prompt": "Tidy", "every": 2, "unit": HOUR}
    owner.post("/app/cards/new", form)
    key = Card.objects.get().key

    owner.post(f"/app/cards/{key}/edit", form | {"title": "Tidy up"})

    card = owner.card(key)
    assert (card["title"], card["schedule"]) == ("Tidy up", HOURLY | {"everyMs": 2 * HOUR})


def test_open_cards_that_change_the_same_file_are_warned(owner, maintainer, host, running):
    keys = []
    for person, paths in [(owner, "ab"), (owner, "bc"), (owner, "d"), (maintainer, "a")]:
        key, session = running(person)
        host.end(session, paths=[f"{name}.txt" for name in paths])
        keys.append(key)

    page = owner.get(f"/app/cards/{keys[0]}").text
    assert f"{keys[1]}</a> also changes b.txt." in page
    assert page.count("also changes") == 1

    owner.act(keys[1], "move", lane="Done")
    assert "also changes" not in owner.get(f"/app/cards/{keys[0]}").text
