import pytest
from django.utils import timezone

from cards.models import Card
from cards.modes.goals import number_in
from cards.recurrence import start_due_cards
from tests.web.conducting import Conducted, commits, fenced

GOAL = {
    "plan": "Make it smaller.",
    "metric": {"command": "python3 bench/size.py", "direction": "Lower", "target": 5},
    "gates": ["./gate.sh"],
    "protected": ["./tests/"],
    "iterations": 4,
}
SPEC = {
    "title": "Shout",
    "description": "Upper-cases text.",
    "inputs": [{"name": "text"}],
    "outputs": [{"name": "loud"}],
    "steps": [{"name": "upper", "needs": ["text"]}],
}
QUESTION = {"text": "How loud?", "options": ["Very", "A bit"], "recommended": 2}
RED = {"validation": "failed", "validation_log": "`sh test.sh` exited with status 1\nboom"}


@pytest.fixture
def loop(owner, host, repo):
    """With its baseline at 10, and the Coder at work."""
    loop = Conducted(owner, host, "loop")
    loop.end("planner", fenced(GOAL))
    loop.act("approve_plan")
    loop.baseline = loop.end("crabfleet", paths=(), measured="10", validation="passed")
    return loop


def iterate(loop, measured, verdict=None, **checks):
    loop.end("coder")
    commit = loop.end("crabfleet", measured=measured, **{"validation": "passed"} | checks)
    if verdict:
        loop.end("reviewer", f"VERDICT: {verdict}")
    return commit


def ledger(loop):
    return [(row["verdict"], row["metric"]) for row in loop.state["iterations"]]


def test_nothing_starts_until_a_readable_plan_is_approved(owner, host, repo):
    loop = Conducted(owner, host, "autoloop")
    loop.end("planner", "Smaller in what?")
    assert "waiting for your reply" in owner.get("/api/inbox").text
    assert "not possible" in loop.refusal("approve_plan")
    loop.act("follow_up", message="Bytes")
    loop.end("planner", fenced({"plan": "x"}))
    assert "metric: field required" in loop.order("planner").job.prompt
    loop.end("planner", fenced(GOAL))

    assert loop.at_work() == {}
    protected = loop.state["proposedGoal"]["protected"]
    assert protected == ["tests", "bench/size.py", "gate.sh", "CRABBOX.md"]
    assert "Approve the plan" in loop.page()


def test_the_target_stops_it(loop):
    iterate(loop, "8", "ADVANCE")
    best = iterate(loop, "size: 5 kB", "ADVANCE")

    assert loop.state["note"] == "The target of 5 was reached: the metric is 5."
    assert (loop.card["changes"]["commit"], loop.at_work()) == (best, {})
    assert loop.page().count("<circle class") == 3


def test_rollbacks_go_back_to_the_best_and_the_limit_stops_it(loop):
    best = iterate(loop, "8", "ADVANCE")
    iterate(loop, "9")
    assert commits(loop.order("coder")) == [best]
    iterate(loop, "1", **RED)
    assert "boom" in loop.order("coder").job.prompt
    iterate(loop, "1", "ROLLBACK")

    assert ledger(loop)[2:] == [("rollback", 9), ("rollback", 1), ("rollback", 1)]
    assert (loop.state["state"], loop.card["changes"]["commit"]) == ("limit", best)
    loop.act("resume")
    assert loop.state["note"].startswith("Iteration 5 of 8")


@pytest.mark.parametrize("path", ["gate.sh", "tests/deep/a.py"])
def test_a_coder_that_edits_a_gate_is_rolled_back_unmeasured(loop, path):
    loop.end("coder", paths=["a.txt", path])

    assert ledger(loop)[1] == ("rollback", None)
    assert f"protected: {path}" in loop.order("coder").job.prompt
    assert commits(loop.order("coder")) == [loop.baseline]


def test_no_verdict_is_a_hold_and_a_pause_lands_between_iterations(loop):
    loop.act("pause")
    held = iterate(loop, "1", "PERHAPS")
    loop.end("reviewer", "Still unsure.")
    assert (loop.state["state"], ledger(loop)[1]) == ("paused", ("hold", 1))

    loop.act("message", message="How is it going?")
    assert "iteration 1: hold" in loop.order("planner").job.prompt
    loop.end("planner", "Slowly.")
    loop.act("resume")
    assert commits(loop.order("coder")) == [held]


def test_three_failures_end_it_and_resume_keeps_the_conversation(loop):
    for _ in range(3):
        loop.end("coder", ending="failed", reason="It crashed.")
    assert loop.state["state"] == "failed"

    loop.act("resume")

    assert loop.order("coder").job.thread_id == "0123abcd"
    assert [each["seat"] for each in loop.state["chat"]] == ["planner"]


@pytest.mark.parametrize(
    ("line", "number"),
    [("p95: 12.5 ms", 12.5), ("1,024 bytes", 1024), ("-.5", -0.5), ("1e999", None), ("no", None)],
)
def test_a_metric_is_read_as_programs_print_it(line, number):
    assert number_in(line) == number


@pytest.fixture
def forge(owner, host):
    return Conducted(owner, host, "forge", repo=None)


def test_the_interview_goes_on_until_the_spec_is_whole(forge):
    forge.end("interviewer", fenced({"spec": {"title": "Shout"}, "question": QUESTION}))
    assert forge.card["progress"] == ["How loud?", "1. Very", "2. A bit (recommended)"]
    assert "not possible" in forge.refusal("accept_spec")
    assert "one of the options" in forge.refusal("answer", choice=3)
    forge.act("answer", choice=1)
    assert forge.order("interviewer").job.prompt.endswith("Very")
    forge.end("interviewer", fenced({"spec": SPEC | {"steps": [{"name": "a", "needs": ["a"]}]}}))
    assert "no earlier step" in forge.order("interviewer").job.prompt
    forge.end("interviewer", "No JSON.")

    assert (forge.state["state"], forge.state["spec"]["title"]) == ("question", "Shout")
    assert forge.card["repo"].startswith("forge/app-")


def test_only_verified_builds_become_versions_and_any_can_be_promoted(forge, host):
    forge.end("interviewer", fenced({"spec": SPEC}))
    forge.act("accept_spec")
    forge.end("builder")
    forge.end("crabfleet", **RED)
    assert "boom" in forge.order("builder").job.prompt
    forge.end("builder")
    first = forge.end("crabfleet", validation="passed")
    server = forge.state["serving"]["sessionId"]
    assert host.order(server).json()["egress"]["models"] == {}

    forge.act("feedback", message="Break it")
    for _ in range(4):
        forge.end("builder")
        forge.end("crabfleet", **RED)
    assert (forge.state["state"], forge.card["changes"]["commit"]) == ("limit", first)
    forge.act("feedback", message="Make it red")
    assert commits(forge.order("builder")) == [first]
    forge.end("builder")
    forge.end("crabfleet", validation="passed")
    assert [each["reason"] for each in forge.state["versions"]][1:] == ["Make it red"]

    assert forge.act("promote", choice=1)["changes"]["commit"] == first
    forge.end_session(server, ending="stopped")
    job = host.order(forge.state["serving"]["sessionId"]).json()["job"]
    assert job["sources"][0]["commit"] == first


def test_a_council_can_build_it(owner, host):
    forge = Conducted(owner, host, "forge", repo=None, options={"council": True})
    forge.end("interviewer", fenced({"spec": SPEC}))
    forge.act("accept_spec")
    assert "Upper-cases text." in forge.order("hardener").job.prompt
    forge.end_all()
    forge.end_all()
    assert "sh test.sh" in forge.order("crabfleet").job.validation
    merged = forge.end("crabfleet", validation="passed")
    forge.end_all("VOTE: YES")

    assert [each["work"]["commit"] for each in forge.state["versions"]] == [merged]
    assert "Promoted" in forge.page()


@pytest.mark.parametrize(
    ("pattern", "path"), [("**/conftest.py", "conftest.py"), ("spec/**/*.js", "spec/a.js")]
)
def test_a_double_star_protects_the_top_of_its_folder_too(owner, host, repo, pattern, path):
    loop = Conducted(owner, host, "loop")
    loop.end("planner", fenced(GOAL | {"protected": [pattern]}))
    loop.act("approve_plan")
    loop.end("crabfleet", paths=(), measured="10", validation="passed")

    loop.end("coder", paths=[path])

    assert ledger(loop)[1:] == [("rollback", None)]


@pytest.mark.parametrize(
    ("word", "lane"), [(None, "Running"), ("message", "Human Review"), ("pause", "Human Review")]
)
def test_a_word_that_came_too_late_holds_back_the_merge(loop, owner, word, lane):
    owner.ok("patch", f"/api/cards/{loop.key}", policy="merge_when_green")
    iterate(loop, "5")
    if word:
        loop.act(word, message="That breaks the API")

    loop.end("reviewer", "VERDICT: ADVANCE")

    assert (loop.state["state"], loop.card["lane"]) == ("succeeded", lane)


def test_later_work_on_a_loops_result_has_to_pass_its_gates(loop, host):
    iterate(loop, "5", "ADVANCE")

    session = loop.act("run_workflow", workflow="tdd", message="Tidy")["run"]["sessionId"]

    assert host.order(session).json()["job"]["validation"] == ["./gate.sh"]


def test_a_schedule_leaves_a_paused_loop_alone(loop):
    loop.act("pause")
    iterate(loop, "8", "ADVANCE")
    Card.objects.update(every_ms=60_000, next_run_at=timezone.now())

    assert start_due_cards()["skipped"] == 1
    assert ledger(loop) == [("baseline", 10), ("advance", 8)]


@pytest.fixture
def building(forge):
    forge.end("interviewer", fenced({"spec": SPEC}))
    forge.act("accept_spec")
    return forge


@pytest.fixture
def served(building):
    building.end("builder")
    building.end("crabfleet", validation="passed")
    return building


def test_feedback_on_a_first_build_that_was_stopped_builds_on_it(building):
    session = building.at_work()["builder"]
    building.act("stop")
    building.end_session(session, ending="stopped")

    building.act("feedback", message="Use Flask")

    assert commits(building.order("builder")) == []  # Its checkout stays as it is.


def test_a_revised_spec_builds_on_a_build_that_never_passed(building):
    for _ in range(4):
        building.end("builder")
        last = building.end("crabfleet", **RED)
    building.act("answer", message="Simpler")
    building.end("interviewer", fenced({"spec": SPEC}))

    building.act("accept_spec")

    assert commits(building.order("builder")) == [last]


def test_the_second_agent_reviews_a_solo_build_if_the_card_asks(building, owner):
    owner.ok("patch", f"/api/cards/{building.key}", reviewFirst=True)
    building.end("builder")
    assert "Upper-cases text." in building.order("crabfleet").job.review_prompt

    building.end("crabfleet", validation="passed", review="It whispers.\nVERDICT: FAIL")

    assert "It whispers." in building.order("builder").job.prompt


def resume_the_app(forge):
    server = forge.state["serving"]["sessionId"]
    forge.end_session(server, ending="stopped")
    path = f"/api/interactive-sessions/{server}/actions"
    return lambda: forge.person.ok("post", path, action="resume")["session"]["id"]


def test_an_app_that_is_resumed_from_its_session_is_still_the_cards(served):
    successor = resume_the_app(served)()

    assert served.state["serving"]["sessionId"] == successor
    assert served.act("stop_serving")["modeState"]["serving"]["status"] == "stopping"


def test_an_app_that_outlives_its_card_still_has_no_keys(served, owner, host):
    resume = resume_the_app(served)
    owner.ok("delete", f"/api/cards/{served.key}")

    assert host.order(resume()).json()["egress"]["models"] == {}


def test_archiving_stops_the_app(served):
    assert served.act("archive")["modeState"]["serving"]["status"] == "stopping"
