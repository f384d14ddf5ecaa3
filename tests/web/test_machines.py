"""Placing, losing and leaving machines. tests/fleet/ has the same with real ones."""

import uuid
from datetime import timedelta

import pytest
from django.core.files.storage import Storage
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from admin_policy import shared_secrets
from admin_policy.datadir import DataDir
from admin_policy.models import Reconciliation
from cards.models import Run
from crabfleet import s3, tasks
from sessions import copies, machines, placement, reports
from sessions.models import Machine, Session
from sessions.wire.job import Outcome
from sessions.wire.orders import Order
from sessions.wire.reports import Load, Report, Result
from tests.support import services
from tests.web.conducting import Conducted
from tests.web.conftest import Program

ADMIN = "/admin/fleet_sessions/machine/"
ROOMY = {"cores": 2, "load": 0, "memory_free_mb": 8000, "disk_free_mb": 8000}


class Fleet:
    def __init__(self, settings, host):
        self.settings, self.host = settings, host
        self.server = placement.here()
        self.server.local_repos.clear()  # As if it were on a git host.
        Machine.objects.update(runs_sandboxes=False)
        self.one, self.two = (
            Machine.objects.create(id=uuid.uuid4(), name=name, heard_at=timezone.now(), **ROOMY)
            for name in ("one", "two")
        )

    def on(self, machine):
        """From now on, this process is that machine's web."""
        self.settings.MACHINE_ID = machine.pk
        return self.host

    def lose(self, machine):
        self.on(self.server)
        self.change(machine, heard_at=timezone.now() - timedelta(minutes=10))
        machines.note_lost_machines()

    def beat(self, machine):
        load = Load(**ROOMY).model_dump_json()
        return self.on(machine).post("/internal/heartbeat", load, "application/json").json()["sync"]

    def change(self, machine, **fields):
        Machine.objects.filter(pk=machine.pk).update(**fields)

    def order(self, machine, key):
        return Order.model_validate_json(self.on(machine).order(key).content)


@pytest.fixture
def fleet(settings, host, repo):
    return Fleet(settings, host)


def shown(person, key):
    return person.ok("get", f"/api/interactive-sessions/{key}")["session"]


def started(owner, fleet):
    card = owner.act(owner.write_card(), "start")
    fleet.on(fleet.one).beat(card["run"]["sessionId"])
    return card["id"], card["run"]["sessionId"]


def test_a_machine_is_ready_once_it_has_been_heard(owner, fleet):
    fleet.change(fleet.two, heard_at=None)
    assert owner.get(ADMIN).text.count(">Starting<") == 1

    fleet.beat(fleet.two)

    assert ">Starting<" not in owner.get(ADMIN).text


def test_sessions_go_where_there_is_room_and_else_wait(owner, fleet):
    fleet.change(fleet.one, max_sessions=2, cores=8)
    fleet.change(fleet.two, max_sessions=1, memory_free_mb=10)

    sessions = [owner.open_session(command="bash") for _ in range(4)]

    assert [each["machine"] for each in sessions] == ["one", "one", "two", None]
    assert sessions[3]["lastEvent"] == placement.NO_ROOM
    assert fleet.on(fleet.two).order(sessions[0]["id"]).status_code == 410
    fleet.on(fleet.one).end(sessions[0]["id"])
    assert fleet.beat(fleet.one) == [sessions[1]["id"], sessions[3]["id"]]


def test_a_session_that_waits_for_a_machine_can_be_stopped(owner, fleet):
    Machine.objects.update(is_draining=True)
    key = owner.open_session(command="bash")["id"]

    owner.ok("post", f"/api/interactive-sessions/{key}/actions", action="stop")

    assert fleet.order(fleet.server, key).steering.stop


def test_no_run_stalls_while_its_machine_is_lost_or_just_after(owner, fleet):
    key, session = started(owner, fleet)
    long_ago = timezone.now() - timedelta(minutes=10)
    Run.objects.update(pulsed_at=long_ago)
    Session.objects.update(heartbeat_at=long_ago)
    Reconciliation.objects.create(pk=1, awake_since=long_ago)

    fleet.lose(fleet.one)
    tasks.reconcile()
    assert (shown(owner, session)["unreachable"], owner.card(key)["lane"]) == (True, "Running")
    assert "unreachable" in owner.get("/app/inbox").text

    fleet.beat(fleet.one)
    tasks.reconcile()
    assert (shown(owner, session)["unreachable"], owner.card(key)["lane"]) == (False, "Running")


def test_a_moved_card_goes_on_from_its_saved_work_and_the_old_attempt_counts_for_nothing(
    owner, fleet
):
    key, first = started(owner, fleet)
    fleet.host.end(first, commit="1" * 40)
    old = owner.act(key, "follow_up", message="And more")["run"]["sessionId"]
    fleet.host.beat(old)
    assert owner.send("post", f"/api/cards/{key}/actions", action="relocate").status_code == 400
    fleet.lose(fleet.one)

    new = owner.act(key, "relocate")["run"]["sessionId"]

    order = fleet.order(fleet.two, new)
    assert order.job.prompt.startswith("Fix it\n\nAnd more")
    assert (order.job.thread_id, order.job.sources[0]["commit"]) == ("", "1" * 40)
    assert order.copies[0].session_ids == [first]
    assert fleet.on(fleet.one).order(old).status_code == 410
    fleet.host.end(old, commit="2" * 40)
    assert owner.card(key)["changes"]["commit"] == "1" * 40
    pushing = owner.send("post", f"/api/interactive-sessions/{old}/actions", action="push")
    assert pushing.status_code == 409


def test_a_follow_up_waits_for_a_lost_machine_until_that_is_forgotten(owner, fleet):
    key, first = started(owner, fleet)
    fleet.host.end(first)
    forget = {"action": "forget", "_selected_action": fleet.one.pk}
    assert "Forget these machines?" in owner.post(ADMIN, forget).text
    forget["confirmed"] = "yes"
    assert "it is reachable" in owner.post(ADMIN, forget, follow=True).text
    fleet.lose(fleet.one)
    owner.act(key, "follow_up", message="And more")
    assert "Its files are on one" in owner.get(f"/app/cards/{key}").text

    owner.post(ADMIN, forget)

    order = fleet.order(fleet.two, owner.card(key)["run"]["sessionId"])
    assert "And more" in order.job.prompt
    assert order.copies[0].session_ids == [first]


def test_a_repo_that_is_a_path_stays_on_its_machine(owner, fleet, repo):
    fleet.two.local_repos.add(repo)
    key = owner.write_card()
    assert shown(owner, owner.act(key, "start")["run"]["sessionId"])["machine"] == "two"
    fleet.lose(fleet.two)

    refused = owner.send("post", f"/api/cards/{key}/actions", action="relocate")

    assert "can run only there" in refused.json()["error"]


def test_a_token_that_is_rotated_on_one_machine_reaches_the_others(settings, tmp_path):
    first, second = (DataDir(tmp_path / name).create() for name in ("first", "second"))

    def exchange(*folders):
        for settings.DATA_DIR in folders:
            shared_secrets.exchange()

    exchange(first, second)
    assert first.secret("secret-key") == second.secret("secret-key")
    second.replace_secret("bootstrap-token", "rotated")
    exchange(first, second, first)
    assert first.bootstrap_token() == second.bootstrap_token() == "rotated"


def test_a_run_that_waits_for_storage_says_so_and_does_not_stall(owner, fleet, monkeypatch):
    key, session = started(owner, fleet)
    long_ago = timezone.now() - timedelta(minutes=10)
    Run.objects.update(pulsed_at=long_ago)
    Session.objects.update(heartbeat_at=long_ago)
    Reconciliation.objects.create(pk=1, awake_since=long_ago)

    def fail(*arguments):
        raise s3.StorageFailure("storage is not answering")

    monkeypatch.setattr(Storage, "save", fail)
    result = Result(outcome=Outcome("finished"), screen="Done.")
    report = Report(session_id=session, result=result).model_dump_json()
    for _ in range(2):
        assert (
            fleet.host.post(f"/internal/sessions/{session}", report, "text/json").status_code > 500
        )
    tasks.reconcile()

    assert owner.card(key)["lane"] == "Running"
    assert Session.objects.get().events.filter(message=reports.STORAGE_FAILS).count() == 1


def test_a_session_says_when_its_machines_disk_is_full(owner, fleet):
    _, session = started(owner, fleet)

    machines.note_heartbeat(Load(**ROOMY | {"disk_free_mb": 3}))

    assert shown(owner, session)["lastEvent"] == reports.DISK_IS_FULL


def test_work_from_when_a_machine_was_alone_is_copied_before_it_is_drained(
    owner, fleet, settings, monkeypatch
):
    keys = []
    for _ in range(3):
        keys.append(started(owner, fleet)[1])
        fleet.host.end(keys[-1])
    asked = []
    monkeypatch.setattr(copies, "call_host", lambda call, machine: asked.append(call.session_id))
    Machine.objects.update(heard_at=None)
    settings.MACHINE_ADDRESS = "127.0.0.1:7312"
    machines.enrol()
    fleet.change(fleet.one, is_draining=True)
    assert ">Draining<" in owner.get(ADMIN).text

    copies.copy_earlier_work()
    copies.copy_earlier_work()

    assert asked == keys[::-1]
    assert ">Drained<" in owner.get(ADMIN).text


def test_a_copy_that_can_never_be_made_is_not_waited_for(owner, fleet, monkeypatch):
    _, session = started(owner, fleet)
    fleet.host.end(session)
    monkeypatch.setattr(copies, "call_host", lambda call, machine: "it is too large")

    response = fleet.on(fleet.two).get(f"/internal/sessions/{session}/copy")

    assert (response.status_code, "it is too large" in response.text) == (410, True)


def test_a_forgotten_machine_that_returns_has_its_address_and_repos_again(fleet, settings, repo):
    Machine.objects.all().delete()
    settings.MACHINE_ADDRESS = "127.0.0.1:7312"
    placement.here()  # Its worker was quicker than its host.

    fleet.beat(fleet.server)

    assert placement.machine_with(repo).address == "127.0.0.1:7312"


def test_a_machine_that_joined_and_was_never_heard_is_lost(fleet):
    long_ago = timezone.now() - timedelta(minutes=1)
    fleet.change(fleet.two, heard_at=None, joined_at=long_ago, address="127.0.0.1:7312")

    machines.note_lost_machines()

    assert Machine.objects.get(pk=fleet.two.pk).is_lost


def test_no_machine_is_lost_for_the_databases_absence(fleet):
    Machine.objects.update(heard_at=timezone.now() - timedelta(minutes=10))
    fleet.beat(fleet.server)
    fleet.change(fleet.server, heard_since=timezone.now() + timedelta(minutes=10))  # Just now.

    machines.note_lost_machines()

    assert not Machine.objects.filter(is_lost=True).exists()


def test_a_heartbeat_costs_the_same_however_many_wait(owner, fleet):
    Machine.objects.update(max_sessions=0)
    costs = []
    for _ in range(3):
        owner.open_session(command="bash")
        with CaptureQueriesContext(connection) as queries:
            machines.place_waiting()
        costs.append(len(queries))

    assert costs[0] == costs[2]


def test_a_runners_terminal_needs_no_room_and_is_revived_off_a_lost_machine(owner, fleet):
    def register():
        work = {"workKey": "k", "workKind": "k", "repo": "acme/demo", "owner": "owner"}
        reply = Program(services.OPENCLAW).ok("post", "/api/openclaw/action-sessions", **work)
        return reply["session"]["id"]

    key = register()
    assert shown(owner, key)["machine"] == "one"
    owner.ok("post", f"/api/interactive-sessions/{key}/actions", action="stop")
    fleet.lose(fleet.one)
    Machine.objects.update(max_sessions=0)

    assert shown(owner, register())["machine"] == fleet.server.name


def test_a_mode_never_takes_up_what_an_abandoned_turn_hands_in(owner, fleet):
    fleet.change(fleet.two, max_sessions=0)
    best = Conducted(owner, fleet.on(fleet.one), "best_of_n", options={"attempts": 2})
    old = best.at_work()["1"]
    fleet.host.beat(old)
    fleet.change(fleet.two, max_sessions=None)
    fleet.lose(fleet.one)
    best.act("relocate")
    fleet.on(fleet.one)
    best.end_session(old)
    fleet.on(fleet.two)
    best.end("2")

    fleet.host.report(best.at_work()["1"], result=Result(outcome=Outcome("stopped")))
    best.act("stop")
    for session in Session.objects.unfinished():
        fleet.host.report(session.key, result=Result(outcome=Outcome("stopped")))

    assert "changed nothing" in best.refusal("pick", choice=1)


def test_pulses_update_calm_sessions_and_ask_for_reports_on_the_rest(owner, host, running):
    calm, asking, ended = (running()[1] for _ in range(3))
    host.beat(asking, activity="needs_input")
    host.end(ended)
    pulse = {"activity": "idle", "last_line": "$", "memory_mb": 9, "processes": 2, "disk_mb": 1}

    pulses = dict.fromkeys([calm, asking, ended], pulse)
    reply = host.post("/internal/pulses", pulses, "application/json")

    assert reply.json() == {"report": [asking, ended]}
    assert [shown(owner, key)["activity"] for key in (calm, asking)] == ["idle", "needs_input"]
    assert Session.objects.filter(last_line="$", memory_mb=9).get().key == calm
