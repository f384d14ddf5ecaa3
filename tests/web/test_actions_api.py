"""What a GitHub Actions job says over HTTP: registration, work state and events."""

from datetime import timedelta

import pytest
from django.utils import timezone

from sessions.models import ActionsWork, Session
from sessions.runtimes.actions import events, work
from tests.support.services import MULTICODEX, OPENCLAW
from tests.web.conftest import Program

REGISTER = "/api/openclaw/action-sessions"
WORK = {"workKey": "acme/demo#7", "workKind": "issue_to_pr", "repo": "acme/demo", "owner": "owner"}
EVENT = {"eventKey": "k1", "type": "step", "message": "Built", "payload": {"version": 1, "a": 1}}


class Runner(Program):
    def __init__(self, **changes):
        self.reply = Program(OPENCLAW).ok("post", REGISTER, **WORK | changes)
        self.key = self.reply["session"]["id"]
        super().__init__(self.reply["agentToken"])

    def report(self, **fields):
        return self.send("post", f"/api/agent/interactive-sessions/{self.key}/work-state", **fields)

    def tell(self, **changes):
        path = f"/api/agent/interactive-sessions/{self.key}/events"
        return self.send("post", path, **EVENT | changes)


@pytest.fixture
def runner(repo):
    return Runner(runUrl="https://github.test/run/1")


def test_a_new_session_is_as_the_contract_has_it(runner, owner):
    expected = {
        "runtime": "github_actions",
        "profile": "github-actions",
        "command": "codex",
        "createdBy": "service:openclaw",
        "status": "ready",
        "workState": "registered",
        "workPhase": "waiting_for_runner",
        "branch": "main",
        "prompt": "issue to pr in acme/demo@main",
        "githubRunUrl": "https://github.test/run/1",
        "lastEvent": "GitHub Actions work registered",
        "leaseId": None,
    }
    assert {name: runner.reply["session"][name] for name in expected} == expected
    socket = "ws://testserver/api/agent/interactive-sessions/IS-101/runner-pty?agentToken="
    assert runner.reply["runnerPtyUrl"] == socket + runner.reply["agentToken"]
    assert runner.reply["agentToken"] not in str(list(ActionsWork.objects.values()))
    assert "does not cancel its workflow" in owner.get("/app/sessions/IS-101").text


@pytest.mark.parametrize(
    "change",
    [
        {"owner": None},
        {"owner": "nobody"},
        {"owner": "maintainer"},
        {"workKind": "two words"},
        {"workKey": "-x"},
        {"sourceUrl": "javascript:alert(1)"},
    ],
)
def test_a_bad_registration_leaves_the_token_as_it_was(runner, maintainer, change):
    assert Program(OPENCLAW).send("post", REGISTER, **WORK | change).status_code == 400
    assert runner.report(state="running").status_code == 200


def test_the_room_services_token_cannot_register(repo):
    assert Program(MULTICODEX).send("post", REGISTER, **WORK).status_code == 401


def test_a_resume_keeps_the_thread_and_voids_the_token(runner):
    runner.report(state="running", codexThreadId="t1", codexTurnId="u1")
    ended = runner.report(
        state="blocked", phase="asking", completionReason="no access", codexTurnId=None
    )
    session = ended.json()["session"]
    assert (session["status"], session["lastEvent"]) == ("stopped", "blocked: asking")
    assert runner.report(state="running").status_code == 403

    again = Runner()

    session = again.reply["session"]
    assert (again.key, session["status"]) == (runner.key, "ready")
    assert (session["codexThreadId"], session["codexTurnId"]) == ("t1", None)
    assert session["stoppedAt"] is session["completionReason"] is session["lastHeartbeatAt"] is None
    assert (session["githubRunUrl"], session["lastEvent"]) == (
        "https://github.test/run/1",
        "GitHub Actions work resumed",
    )
    assert runner.report(state="running").status_code == 401


def test_only_a_change_is_logged(runner):
    for _ in range(3):
        assert runner.report(state="running", phase="testing").json()["session"]["lastHeartbeatAt"]
    assert Session.objects.get().events.filter(message="running: testing").count() == 1
    assert runner.report(state="dancing").status_code == 400


def test_a_persons_stop_erases_the_token(runner, owner):
    path = f"/api/interactive-sessions/{runner.key}/actions"
    session = owner.ok("post", path, action="stop")["session"]
    assert (session["status"], session["workState"], session["workPhase"]) == (
        "stopped",
        None,
        "session_ended",
    )
    assert runner.report(state="running").status_code == 401


def test_a_silent_runner_needs_attention_until_it_speaks(runner, owner):
    runner.report(state="running")
    Session.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=4), activity="idle")
    work.note_silent_runners()
    assert runner.key in owner.get("/api/inbox").text

    runner.report(state="running")

    assert runner.key not in owner.get("/api/inbox").text


def test_an_event_is_stored_once_and_without_its_secrets(runner):
    payload = {"version": 1, "apiKey": "hunter2", "log": ["GH_TOKEN=hunter3 was set"]}
    first = runner.tell(payload=payload).json()
    assert first["event"]["payload"] == {
        "version": 1,
        "apiKey": "[redacted]",
        "log": ["[credential] was set"],
    }
    reordered = dict(reversed(payload.items()))
    assert runner.tell(payload=reordered).json() == first | {"duplicate": True}
    assert (first["duplicate"], runner.tell().status_code) == (False, 409)
    assert Session.objects.get().last_event == "GitHub Actions work registered"


def test_after_the_end_only_replays_are_taken_and_not_for_long(runner):
    runner.tell()
    runner.report(state="completed")
    assert (runner.tell().status_code, runner.tell(eventKey="k2").status_code) == (200, 403)
    Session.objects.update(stopped_at=timezone.now() - timedelta(minutes=6))
    assert runner.tell().status_code == 403


def nested(depth):
    return {"version": 1, "in": nested(depth - 1)} if depth > 1 else {"version": 1}


@pytest.mark.parametrize(
    ("payload", "status"),
    [
        (nested(16), 200),
        (nested(17), 400),
        ({"version": True}, 400),
        ([1], 400),
        ({"version": 1, "many": [0] * 1024}, 400),
        ({"version": 1, "long": "x" * 16385}, 400),
        ({"version": 1, "big": ["x" * 16000] * 5}, 413),
        ({"version": 1, "huge": ["x" * 16000] * 7}, 413),
    ],
)
def test_a_payloads_limits(runner, payload, status):
    assert runner.tell(payload=payload).status_code == status


def test_a_sessions_budget_of_events(runner, monkeypatch):
    monkeypatch.setattr(events, "MAX_EVENTS", 2)
    assert [runner.tell(eventKey=key).status_code for key in "abca"] == [200, 200, 413, 200]
