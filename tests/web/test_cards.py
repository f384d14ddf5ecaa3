"""Writing cards, and the rules for lanes, runs, the cap and stalls."""

from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from admin_policy.models import Credential, Reconciliation, Repo
from admin_policy.policy import set_credential
from cards.models import Run
from crabfleet import tasks
from sessions import reconciling
from sessions.models import Session

pytestmark = pytest.mark.usefixtures("repo")


def messages(card):
    return [line[len("00:00:00 ") :] for line in card["logs"]]


def position(card):
    return card["lane"], card["run"]["status"]


def test_a_new_card_has_the_documented_defaults(owner):
    response = owner.send(
        "post",
        "/api/cards",
        repo=" https://github.com/Acme/Demo.git ",
        prompt="\ufeff\r\n## Fix  it\r\nnow\r\n",
        unknown=1,
    )
    card = response.json()["card"]

    assert response.status_code == 201
    assert {
        name: card[name]
        for name in (
            "id",
            "title",
            "prompt",
            "repo",
            "source",
            "runtime",
            "policy",
            "lane",
            "owner",
            "run",
        )
    } == {
        "id": "CY-101",
        "title": "Fix it",
        "prompt": "## Fix  it\nnow",
        "repo": "acme/demo",
        "source": "Prompt",
        "runtime": "auto",
        "policy": "open_pr",
        "lane": "Todo",
        "owner": "owner",
        "run": None,
    }
    assert messages(card) == ["card created", "repo allowlist ok"]
    assert isinstance(card["createdAt"], int)


@pytest.mark.parametrize(
    ("fields", "status", "error"),
    [
        ({"repo": "acme/other"}, 403, "repo blocked by allowlist: acme/other"),
        ({"repo": None}, 400, "repo is required"),
        ({"prompt": " \n"}, 400, "prompt is required"),
        ({"prompt": "é" * 524_289}, 413, "limit of 1 MiB"),
        ({"title": "x" * 141}, 400, "limit of 140"),
        ({"branch": "--upload-pack=x"}, 400, "not a valid branch name"),
        ({"source": "Email"}, 400, "source must be one of Prompt, Issue, PR"),
        ({"runtime": "vm"}, 400, "runtime must be one of"),
        ({"policy": "yolo"}, 400, "policy must be one of"),
        ({"mode": "swarm"}, 400, "mode must be one of solo"),
        ({"schedule": {"kind": "interval"}}, 400, "schedule"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_field_is_named(owner, fields, status, error):
    response = owner.send("post", "/api/cards", **{"repo": "acme/demo", "prompt": "x"} | fields)

    assert response.status_code == status
    assert error in response.json()["error"]


def test_starting_logs_the_claim_and_a_second_start_is_a_heartbeat(owner, host):
    key = owner.write_card()
    card = owner.act(key, "start")

    assert position(card) == ("Running", "leasing")
    assert messages(card)[2:] == [
        "scheduler queued acme/demo",
        "runtime=container policy=open_pr workflow=unread reason=default container runtime",
        "moved to Running",
        "heartbeat ok",
    ]
    host.beat(card["run"]["sessionId"])
    again = owner.act(key, "pulse")
    assert (again["run"]["id"], again["run"]["status"]) == ("CY-101-R1", "running")


@pytest.mark.parametrize(
    ("lane", "status"), [("Todo", "canceled"), ("human review", "review"), ("Done", "completed")]
)
def test_moving_a_running_card_ends_its_run_and_keeps_its_work(owner, host, running, lane, status):
    key, session = running()

    assert owner.act(key, "move", lane=lane)["run"]["status"] == status
    assert host.order(session).json()["steering"]["stop"]
    host.end(session, "stopped")

    card = owner.card(key)
    assert (card["lane"].lower(), card["run"]["status"], card["changes"]["totals"]["files"]) == (
        lane.lower(),
        status,
        1,
    )


def test_advance_goes_round_the_lanes(owner):
    key = owner.write_card()

    assert [position(owner.act(key, "advance")) for _ in range(4)] == [
        ("Running", "leasing"),
        ("Human Review", "review"),
        ("Done", "completed"),
        ("Todo", "completed"),
    ]


@pytest.mark.parametrize(
    ("action", "error"),
    [
        ("takeover", "no active run to take over"),
        ("hand_back", "nobody has taken this card over"),
        ("stall", "no active run to mark stalled"),
        ("stop", "no active run to stop"),
        ("approve", "there is no work to approve"),
        ("follow_up", "message is required"),
        ("dance", "unknown action"),
    ],
)
def test_an_action_that_does_not_apply_says_why(owner, action, error):
    response = owner.send("post", f"/api/cards/{owner.write_card()}/actions", action=action)

    assert (response.status_code, response.json()) == (400, {"error": error})


def test_approval_is_pinned_to_the_commit_that_was_reviewed(owner, host, running):
    key, session = running()
    host.end(session, commit="c" * 40)

    response = owner.send("post", f"/api/cards/{key}/actions", action="approve", commit="b" * 40)

    assert (response.status_code, owner.card(key)["lane"]) == (409, "Human Review")


def test_a_refused_approval_does_not_count_unseen_work_as_reviewed(owner, host, running):
    key, session = running()
    host.end(session, commit="b" * 40)
    session = owner.act(key, "follow_up", message="More")["run"]["sessionId"]
    host.beat(session)
    host.end(session, commit="c" * 40)

    response = owner.send("post", f"/api/cards/{key}/actions", action="approve", commit="b" * 40)

    assert response.status_code == 409
    assert f"?since={'b' * 40}" in owner.get(f"/app/cards/{key}/review").text


def test_the_form_promises_no_pull_request_for_a_repo_that_has_none(owner):
    page = owner.get(reverse("new_card")).text

    assert '<option value="open_pr">Push when I approve (a PR on GitHub)</option>' in page


def test_the_button_promises_a_pull_request_only_with_a_token(owner, host, running, settings):
    key, session = running()
    host.end(session)
    Repo.objects.update(clone_url=f"{settings.GITHUB_SERVER_URL}/acme/demo.git")

    assert "Approve and push" in owner.get(f"/app/cards/{key}").text
    set_credential(Credential.Kind.GITHUB, "ghp_made_up", actor=owner.user)
    assert "Approve and open PR" in owner.get(f"/app/cards/{key}").text


def test_the_cap_counts_agents_across_people_and_queued_cards_start_in_order(
    owner, maintainer, host, running
):
    owner.ok("put", "/api/admin/policy", cap=1)
    _, session = running(maintainer)
    owner.open_session(command="bash")
    second, third = (owner.act(owner.write_card(), "start") for _ in range(2))
    assert position(second) == ("Todo", "queued")
    assert "capacity blocked at cap 1" in messages(second)

    host.end(session)
    assert [position(owner.card(each["id"])) for each in (second, third)] == [
        ("Running", "leasing"),
        ("Todo", "queued"),
    ]
    owner.ok("put", "/api/admin/policy", cap=2)
    assert position(owner.card(third["id"])) == ("Running", "leasing")


def test_a_report_that_comes_twice_or_late_changes_nothing(owner, host, running):
    key, session = running()
    host.end(session, summary="Once.")
    settled = owner.card(key)

    host.end(session, "failed", reason="Twice.")
    host.beat(session)

    assert owner.card(key) == settled
    assert host.order(session).status_code == 410


def test_an_abandoned_attempts_work_is_kept_but_not_put_up_for_review(owner, host, running):
    key, first = running()
    second = owner.act(key, "retry")["run"]["sessionId"]

    host.end(first, "stopped", paths=["abandoned.txt"])
    assert (position(owner.card(key)), owner.card(key)["changes"]["files"]) == (
        ("Running", "leasing"),
        [],
    )
    host.end(second, paths=["fresh.txt"])

    assert owner.card(key)["changes"]["files"][0]["path"] == "fresh.txt"
    assert "abandoned.txt" in owner.get(f"/app/sessions/{first}/diff/from/0").text
    assert [run["status"] for run in owner.ok("get", f"/api/cards/{key}/runs")["runs"]] == [
        "review",
        "canceled",
    ]


def test_a_follow_up_that_changes_nothing_leaves_the_work_up_for_review(owner, host, running):
    key, session = running()
    host.end(session)

    host.end(
        owner.act(key, "follow_up", message="Explain it")["run"]["sessionId"], summary="Because."
    )

    card = owner.card(key)
    assert (card["run"]["outcome"], card["changes"]["totals"]["files"]) == ("no_change", 1)


def test_a_follow_up_that_cannot_start_is_kept_for_the_next_run(owner, host, running, settings):
    key, session = running()
    host.end(session)
    settings.OPENAI_API_KEY = ""

    card = owner.act(key, "follow_up", message="And the docs")
    assert (position(card), card["pendingMessage"]) == (("Human Review", "failed"), "And the docs")

    settings.OPENAI_API_KEY = "sk-test"
    job = host.order(owner.act(key, "follow_up")["run"]["sessionId"]).json()["job"]
    assert (job["prompt"], job["thread_id"]) == ("And the docs", "0123abcd")


def test_with_no_sandbox_the_card_waits_in_todo_with_the_remedy(owner, host):
    card = owner.act(owner.write_card(), "start")
    shell = owner.open_session(command="bash")["id"]

    for session in (card["run"]["sessionId"], shell):
        host.report(session, obstacle="No sandbox can be made here. Run: mend")

    card = owner.card(card["id"])
    assert (position(card), card["run"]["error"]) == (
        ("Todo", "failed"),
        "No sandbox can be made here. Run: mend",
    )
    assert (
        owner.ok("get", f"/api/interactive-sessions/{shell}")["session"]["status"]
        == "pending_adapter"
    )
    host.beat(shell)
    assert owner.ok("get", f"/api/interactive-sessions/{shell}")["session"]["status"] == "ready"


@pytest.fixture
def reconcile_after(monkeypatch):
    """Runs the reconciler as if nothing had been heard for six minutes."""
    nudged = []
    monkeypatch.setattr(reconciling, "nudge", lambda machine, keys: nudged.extend(keys))

    def reconcile(*, asleep=False):
        now = timezone.now()
        long_ago = now - timedelta(minutes=6)
        Run.objects.update(pulsed_at=long_ago)
        Session.objects.exclude(last_line="still here").update(heartbeat_at=long_ago)
        times = {"awake_since": long_ago, "last_run_at": long_ago if asleep else now}
        Reconciliation.objects.update_or_create(pk=1, defaults=times)
        tasks.reconcile()
        return nudged

    return reconcile


def test_only_a_run_without_a_heartbeat_stalls(owner, host, running, reconcile_after):
    owner.ok("put", "/api/admin/policy", cap=3)
    (silent, lost), (quiet, alive), (taken, _) = running(), running(), running()
    queued = owner.act(owner.write_card(), "start")["id"]
    host.beat(alive, last_line="still here", quiet=True)
    owner.act(taken, "takeover")

    nudged = reconcile_after()

    assert [position(owner.card(key)) for key in (silent, quiet, taken, queued)] == [
        ("Human Review", "stalled"),
        ("Running", "running"),
        ("Running", "running"),
        ("Running", "leasing"),
    ]
    assert owner.card(silent)["run"]["error"] == "heartbeat timeout"
    assert lost in nudged
    assert "Gone quiet" in owner.get("/app").text


def test_a_machines_sleep_stalls_nothing(owner, running, reconcile_after):
    key, _ = running()

    reconcile_after(asleep=True)

    assert position(owner.card(key)) == ("Running", "running")
