"""What every mode shares, with best-of-N and the council."""

import time
import uuid
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from admin_policy.models import Policy
from cards import scheduler, stalls
from cards.delivery import flow
from cards.models import Card, Delivery
from crabfleet.tasks import apply_retention
from sessions.guest.combining import combine
from sessions.guest.git import git
from sessions.models import ModelPrice, Session, Workspace
from sessions.wire.reports import Spending
from tests.web.conducting import Conducted, commits

PAIR = [{"name": "Ada", "persona": "Be terse."}, {"name": "bo", "model": "small"}]
LIMITED = "You've hit your usage limit. Try again in 2 hours."


@pytest.fixture
def start(owner, host, repo):
    return lambda mode, **fields: Conducted(owner, host, mode, **fields)


@pytest.fixture
def council(start):
    """In its first round of work, with two to go through."""
    council = start("council", options={"roles": PAIR, "rounds": 2})
    council.end_all("A plan.")
    return council


def set_cap(cap):
    Policy.objects.filter(pk=Policy.current().pk).update(cap=cap)


def votes(council):
    return [[each["vote"] for each in row["votes"]] for row in council.state["rounds"]]


def to_the_vote(council, validation="passed"):
    council.end_all()
    return council.end("crabfleet", validation=validation)


def test_attempts_are_ranked_by_validation_then_size_and_the_pick_goes_on(start, host):
    best = start("Best-of-N", options={"attempts": 4, "roles": [{}, {"model": "small"}]})
    assert "pick is not possible" in best.refusal("pick", choice=1)
    best.end("1", validation="failed", validation_log="`make` failed")
    assert "not ended" in best.refusal("pick", choice=2)
    picked = best.end("2", validation="passed", lines=9)
    best.end("3", validation="passed", lines=2)
    best.end("4", ending="failed", reason="It crashed.", paths=())

    assert [each["number"] for each in best.state["attempts"]] == [3, 2, 1, 4]
    assert (
        best.card["progress"][0] == "3 of 4 attempts finished, and 2 passed validation. Pick one."
    )
    assert "Pick this one" in best.page()
    assert "pick an attempt first" in best.refusal("follow_up", message="More")
    assert "changed nothing" in best.refusal("pick", choice=4)
    card = best.act("pick", choice=2)
    assert (card["lane"], card["changes"]["commit"]) == ("Human Review", picked)
    session = best.act("follow_up", message="More")["run"]["sessionId"]
    job = host.order(session).json()["job"]
    assert (job["model"], job["prompt"], job["thread_id"]) == ("small", "More", "0123abcd")


def test_a_pick_that_failed_validation_goes_through_the_repair_loop(start):
    best = start("best_of_n", options={"attempts": 2})
    best.end("1", validation="failed", validation_log="`make` exited with status 2")
    other = best.at_work()["2"]

    card = best.act("pick", choice=1)

    assert (card["delivery"]["repairs"], card["run"]["attempt"]) == (1, 2)
    assert Session.objects.get(pk=Session.pk_for(other)).status == "stopping"


def test_advisers_only_read_and_no_turn_pushes(start):
    council = start("council", options={"roles": PAIR})
    planning = council.order("ada")
    council.end_all("x" * 5000 + "the end")
    working = council.order("bo")

    assert (planning.job.read_only, planning.job.lifetime_seconds) == (True, 1800)
    assert planning.setup.lean
    assert "Be terse." in planning.job.prompt
    assert (working.job.read_only, working.job.model) == (False, "small")
    assert all(order.egress.push.refusal for order in (planning, working))
    [path, _] = working.files
    assert (path in working.job.prompt, len(working.files[path])) == (True, 5007)


def test_a_unanimous_vote_needs_green_validation(council):
    to_the_vote(council, "failed")
    council.end_all("VOTE: YES")
    assert "validation failed" in council.order("ada").job.prompt
    merged = to_the_vote(council)
    council.end_all("**Vote:** yes.")

    card = council.card
    assert card["progress"][0] == "The vote was unanimous in round 2, with green validation."
    assert (card["lane"], card["changes"]["commit"]) == ("Human Review", merged)
    assert card["account"]["doubts"] == []
    assert len(council.person.ok("get", f"/api/cards/{council.key}/runs")["runs"]) == 1


def test_a_missing_vote_is_asked_for_once_more_and_the_limit_ends_it(council):
    for _ in range(2):
        merged = to_the_vote(council)
        council.end("ada", "VOTE: YES")
        council.end("bo", "I would say `VOTE: YES` if it were done.")
        assert "could not be read" in council.order("bo").job.prompt
        council.end("bo", "> VOTE: YES")

    assert votes(council) == [["yes", "missing"]] * 2
    assert council.state["note"] == "The round limit was reached: bo gave no vote."
    assert "No vote" in council.page()
    council.act("reject", message="Add a test")
    assert commits(council.order("ada"))[0] == merged
    assert "Add a test" in council.order("bo").job.prompt
    assert council.state["note"].startswith("Round 3 of 4")


def test_a_dead_member_blocks_nobody_and_keeps_its_work(council, host):
    done = council.end("ada")
    host.beat(silent := council.at_work()["bo"])
    long_ago = timezone.now() - timedelta(hours=1)
    Session.objects.update(heartbeat_at=long_ago)
    Card.objects.get().runs.update(pulsed_at=long_ago)
    stalls.settle_stalls(awake_since=long_ago)
    half_done = council.end_session(silent, ending="stopped")

    assert commits(council.order("crabfleet")) == ["", done]
    merged = council.end("crabfleet")
    council.end_all("VOTE: YES")
    assert commits(council.order("bo")) == [merged, half_done]
    assert "The work of bo is not merged" in council.order("ada").job.prompt


def test_a_conflict_goes_back_to_its_author_until_that_gets_nowhere(council):
    _, theirs = council.end_all()
    merged = council.end("crabfleet", conflicts=["bo"])
    assert list(council.at_work()) == ["bo"]
    assert commits(council.order("bo")) == [merged, theirs]
    council.end("bo")
    council.end("crabfleet", conflicts=["bo"])
    council.end_all("VOTE: YES")

    assert council.state["note"].startswith("Round 2")


def test_when_every_member_fails_it_waits_to_be_resumed(council):
    council.end_all(ending="failed", reason="No such model.")
    assert (council.card["lane"], council.card["run"]["status"]) == ("Human Review", "failed")
    assert council.state["note"] == "Every agent failed: No such model."

    council.act("resume")

    assert "cut short" in council.order("ada").job.prompt
    assert council.order("ada").job.sources == []


def test_abort_keeps_the_work_and_resume_repeats_only_what_was_cut_short(council):
    merged = to_the_vote(council)
    council.end("ada", "VOTE: YES")
    stopping = council.at_work()["bo"]

    assert council.act("abort")["changes"]["commit"] == merged
    council.act("resume")
    assert council.at_work() == {}
    council.end_session(stopping, ending="stopped")
    council.end("bo", "VOTE: YES")
    assert council.state["state"] == "succeeded"


def test_a_shutdown_is_no_failure_and_a_late_message_is_heard(council):
    council.end("ada", ending="stopped")
    to_the_vote(council)
    council.act("message", message="Also the docs")
    council.end_all("VOTE: YES")

    assert "Also the docs" in council.order("ada").job.prompt


def test_a_cap_of_one_takes_the_members_in_turn(start):
    set_cap(1)
    council = start("council")
    for _ in range(10):
        [seat] = council.at_work()
        council.end(seat, "VOTE: YES")

    assert council.state["state"] == "succeeded"
    assert "ran no checks" in council.card["account"]["doubts"][0]


def test_a_spent_budget_holds_the_card_until_it_is_raised(start, owner, host):
    ModelPrice.objects.create(model="m", input=1, cached_input=1, output=1)
    council = start("council", options={"roles": PAIR}, budget=1)
    tokens = {"input_tokens": 2_000_000, "cached_tokens": 0, "output_tokens": 0}
    reply = Spending(id=uuid.uuid4(), time=time.time(), model="m", **tokens)
    host.report(council.at_work()["ada"], spending=[reply])
    assert "budget" in council.order("bo").egress.pause_reason
    council.end("ada", "A plan.")
    council.end("bo", ending="failed", reason="The card's budget of $1.00 is spent.")

    assert (council.card["lane"], council.at_work()) == ("Todo", {})
    assert "budget of $1.00 is spent" in owner.get("/api/inbox").text
    owner.ok("patch", f"/api/cards/{council.key}", budget=5)
    assert (council.card["lane"], list(council.at_work())) == ("Running", ["bo"])


def test_the_board_filters_by_mode_and_a_card_can_be_retried_and_deleted(council, owner):
    solo = owner.write_card()
    board = owner.get("/app?mode=council").text
    assert (council.key in board, solo in board) == (True, False)

    council.act("retry")
    assert (council.state["round"], len(council.state["turns"])) == (0, 2)
    council.act("stop")
    owner.ok("delete", f"/api/cards/{council.key}")


def test_retention_takes_only_the_attempts_that_lost_once_the_card_is_done(start, monkeypatch):
    monkeypatch.setattr("sessions.cleanup.call_host", lambda call, machine: "")
    best = start("best_of_n", options={"attempts": 2})
    best.end_all()
    best.act("pick", choice=1)
    Session.objects.update(stopped_at=timezone.now() - timedelta(days=400))

    def removed():
        apply_retention()
        return [each.branch[-1] for each in Workspace.objects.exclude(removal="")]

    assert removed() == []
    best.act("move", lane="Done")
    assert removed() == ["2"]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"mode": "swarm"}, "mode must be one of"),
        ({"options": {"attempts": 3}}, "choose a mode"),
        ({"mode": "best_of_n", "options": {"attempts": 99}}, "less than or equal to 8"),
        ({"mode": "council", "options": {"round": 2}}, "round: extra inputs"),
        ({"mode": "council", "options": {"roles": [{"name": "a"}]}}, "at least two"),
        ({"mode": "council", "options": {"roles": [{"name": "a"}, {"name": "A"}]}}, "its own"),
        ({"mode": "loop", "options": {"roles": [{"name": "boss"}]}}, "planner, coder"),
        ({"mode": "council", "workflow": "lg"}, "read-only workflow has one agent"),
        ({"mode": "loop", "profile": "cautious"}, "cautious profile has one agent"),
    ],
)
def test_bad_options_are_refused_by_name(owner, repo, fields, error):
    response = owner.send("post", "/api/cards", repo="acme/demo", prompt="x", **fields)

    assert response.status_code == 400
    assert error in response.json()["error"]


def test_a_rejection_keeps_work_that_was_never_merged(start):
    council = start("council", options={"roles": PAIR, "rounds": 1})
    council.end_all()
    council.end("ada")
    half_done = council.end("bo", ending="failed", reason="It crashed.")
    merged = council.end("crabfleet")
    council.end_all("VOTE: YES")

    council.act("reject", message="Go on")

    assert commits(council.order("bo")) == [merged, half_done]


def test_a_follow_up_to_a_mode_that_is_still_queued_reaches_its_agents(start, running, host):
    set_cap(1)
    _, session = running()
    best = start("best_of_n", options={"attempts": 2})
    best.act("follow_up", message="Leave the API alone")
    host.end(session)

    assert "Leave the API alone" in best.order("1").job.prompt
    assert Card.objects.get(pk=Card.pk_for(best.key)).pending_message == ""


def test_picking_again_merges_nothing_that_was_cut_short(start):
    best = start("best_of_n", options={"attempts": 2}, policy="merge_when_green")
    best.end_all(validation="passed")
    best.act("pick", choice=1)
    session = best.act("follow_up", message="More")["run"]["sessionId"]
    best.act("stop")
    half_done = best.end_session(session, ending="stopped")

    card = best.act("pick", choice=1)

    assert (card["lane"], card["changes"]["commit"]) == ("Human Review", half_done)


def test_picking_again_after_a_read_only_workflow_keeps_what_the_checks_found(start):
    Policy.objects.filter(pk=Policy.current().pk).update(repair_rounds=0)
    best = start("best_of_n", options={"attempts": 2}, policy="merge_when_green")
    best.end_all(validation="failed", validation_log="`make` failed")
    best.act("pick", choice=1)
    best.end_session(best.act("run_workflow", workflow="lg")["run"]["sessionId"])

    card = best.act("pick", choice=1)

    assert (card["lane"], card["changes"]["validation"]) == ("Human Review", "failed")


def test_an_attempt_that_was_paused_and_then_stopped_can_be_picked_from_the_page(start):
    best = start("best_of_n", options={"attempts": 2})
    best.end_all(ending="failed", reason=LIMITED)
    assert best.at_work() == {}
    best.act("stop")

    assert best.page().count("Pick this one</button>") == 2


def test_members_that_meet_a_usage_limit_again_and_again_give_up(council, monkeypatch):
    monkeypatch.setattr("cards.pauses.MAX_PAUSES_IN_A_ROW", 3)
    for _ in range(4):
        assert council.state["state"] == "working"
        council.end_all(ending="failed", reason=LIMITED)
        Card.objects.get().runs.update(not_before=None)
        scheduler.start_queued_runs()

    assert council.state["state"] == "failed"


def test_a_read_only_workflow_starts_no_mode_once_the_checkout_is_gone(council, host):
    to_the_vote(council)
    council.end_all("VOTE: YES")
    Workspace.objects.update(removal=Workspace.Removal.DONE)

    card = council.act("run_workflow", workflow="lg")

    assert card["modeState"] is None
    assert host.order(card["run"]["sessionId"]).json()["job"]["read_only"]


def test_a_council_can_be_rejected_from_the_page_after_a_workflow(council):
    to_the_vote(council)
    council.end_all("VOTE: YES")
    council.end_session(council.act("run_workflow", workflow="lg")["run"]["sessionId"])

    assert "Reject with this" in council.page()


def test_resume_does_not_drop_what_was_added_since_the_stop(council):
    to_the_vote(council)
    voting = council.at_work().values()
    council.act("stop")
    for session in voting:
        council.end_session(session, ending="stopped")
    card = council.act("run_workflow", workflow="tdd", message="Totals")
    added = council.end_session(card["run"]["sessionId"])

    council.act("resume")

    assert commits(council.order("ada"))[0] == added


def test_a_pull_request_that_is_merged_does_not_end_the_rounds_that_follow(council, monkeypatch):
    @contextmanager
    def merged(*arguments):
        yield SimpleNamespace(proposal=lambda: SimpleNamespace(state="merged"))

    monkeypatch.setattr(flow, "code_host", merged)
    to_the_vote(council)
    council.end_all("VOTE: YES")
    Delivery.objects.update(pull_number=7)
    council.act("reject", message="Add a test")

    flow.advance(Delivery.objects.get().pk)

    assert (council.card["lane"], council.state["state"]) == ("Running", "working")
    assert Delivery.objects.get().next_check_at


def test_starting_from_an_earlier_commit_leaves_nothing_that_a_later_one_ignored(
    tmp_path, monkeypatch
):
    def commit(files):
        for name, text in files.items():
            (checkout / name).write_text(text)
        git("add", "--all")
        git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "x")
        return git("rev-parse", "HEAD")

    (checkout := tmp_path / "checkout").mkdir()
    monkeypatch.chdir(checkout)
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    git("init", "--quiet")
    kept = commit({".gitignore": "installed\n", "installed": "x"})
    commit({".gitignore": "installed\nanswers\n", "answers": "42"})

    combine(kept, [{"commit": kept, "name": ""}], leave_conflicts=True)

    assert {path.name for path in checkout.iterdir()} == {".git", ".gitignore", "installed"}


def test_after_a_retry_the_page_still_leads_to_the_earlier_work(start):
    best = start("best_of_n", options={"attempts": 2})
    sessions = best.at_work().values()
    best.end_all()

    best.act("retry")

    earlier = best.page().partition("Earlier attempts</h2>")[2].partition("</section>")[0]
    assert all(f'/{session}"' in earlier for session in sessions)
