"""Placing, losing and leaving machines. tests/fleet/ has the same with real ones."""

import uuid
from datetime import timedelta

import pytest
from django.utils import timezone

from admin_policy import shared_secrets
from admin_policy.datadir import DataDir
from admin_policy.models import Reconciliation
from cards.models import Run
from crabfleet import tasks
from sessions import machines, placement
from sessions.models import Machine, Session
from sessions.wire.orders import Load, Order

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
