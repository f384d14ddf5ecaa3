"""Which card starts when."""

from datetime import timedelta

import pytest
from django.utils import timezone

from admin_policy.repos import enable_repo
from cards.models import Card, Run
from cards.stalls import settle_stalls
from sessions.models import Session, Workspace
from sessions.wire.reports import WorkflowSource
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


def test_a_card_moved_to_another_repo_leaves_the_old_default_behind(owner, repo, source):
    set_workflow(repo, "policy: merge_when_green")
    enable_repo("acme/other", actor=owner.user, clone_url=str(source))
    key = owner.write_card()

    assert owner.ok("patch", f"/api/cards/{key}", repo="acme/other")["card"]["policy"] == "open_pr"


def test_a_card_under_way_keeps_its_branch(owner, running):
    reply = owner.send("patch", f"/api/cards/{running()[0]}", branch="develop")

    assert "stop it first" in reply.json()["error"]


def test_a_demoted_persons_schedule_starts_no_agent(owner, maintainer, repo):
    key = maintainer.write_card(schedule=HOURLY)
    owner.ok("post", "/api/admin/allow", value="@maintainer", role="viewer")
    Card.objects.update(next_run_at=timezone.now())

    owner.ok("post", "/api/admin/scheduler/tick")

    assert "no longer allowed" in maintainer.card(key)["run"]["error"]


def test_no_dependant_is_left_waiting_for_nothing(owner, repo):
    done, dropped = owner.write_card(), owner.write_card()
    key = owner.write_card(dependsOn=[done, dropped])
    owner.act(done, "move", lane="Done")

    archiving = owner.send("post", f"/api/cards/{dropped}/actions", action="archive")
    assert archiving.json()["error"].startswith(f"{key} starts after")
    owner.ok("delete", f"/api/cards/{dropped}")
    assert owner.card(key)["lane"] == "Running"


def test_work_from_before_a_follow_up_is_still_judged(owner, host, running):
    key, session = running()
    owner.act(key, "follow_up", message="How is it going?")
    failed = {"validation": "failed", "validation_log": "`pytest` exited with status 1"}

    host.end(session, **failed)
    host.end(owner.card(key)["run"]["sessionId"], **failed)

    assert owner.card(key)["delivery"]["repairs"] == 1


def test_a_pull_requests_card_is_never_pushed_without_asking_github(owner, host, running):
    key, session = running()
    Workspace.objects.update(start_ref="refs/pull/7/head", branch="main")
    host.end(session)

    reply = owner.send("post", f"/api/cards/{key}/actions", action="approve")

    assert "needs a GitHub token" in reply.json()["error"]


@pytest.mark.parametrize(("stall_ms", "status"), [(60_000, "stalled"), (600_000, "running")])
def test_a_repo_says_how_long_silence_may_last(owner, repo, running, stall_ms, status):
    set_workflow(repo, f"stall_ms: {stall_ms}")
    key, earlier = running()[0], timezone.now() - timedelta(minutes=3)
    Session.objects.update(heartbeat_at=earlier)
    Run.objects.update(pulsed_at=earlier)

    settle_stalls(awake_since=earlier)

    assert owner.card(key)["run"]["status"] == status
