"""People use two servers, with no stickiness, while two other machines run the sandboxes."""

import os

import pytest

from relays.rfb.protocol import VERSION
from tests.desktop.support.fleet import closing, open_socket, publish
from tests.support.fleet import Fleet
from tests.support.model import Pause, run, say, user_messages
from tests.support.repos import branches, commit, git
from tests.support.server import Server, paths
from tests.support.services import Job, output, read_input
from tests.support.waiting import until
from tests.system.test_previews import APP, Visitor

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def running_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture
def fleet(running_fleet):
    yield running_fleet
    for machine in running_fleet.machines.values():
        machine.namespace.reconnect()
        running_fleet.administer("resume", machine)
    until(lambda: "Unreachable" not in str(running_fleet.listing()), "the machines to return")
    running_fleet.servers[0].stop_everything()


@pytest.fixture
def east(fleet):
    return fleet.servers[0]


@pytest.fixture
def west(fleet):
    """It takes the cookie that the other server gave."""
    fleet.servers[1].api.headers["Cookie"] = fleet.servers[0].api.headers["Cookie"]
    return fleet.servers[1]


@pytest.fixture
def hub(fleet, east, source):
    commit(source, {"app.py": APP})
    hub = fleet.github.publish(f"acme/{source.name}", source)
    hub.ci = lambda sha: hub.set_check(sha, "tests", "success")
    east.call("POST", "/api/admin/repos", repo=hub.name)
    return hub


def session_of(card):
    return card["run"]["sessionId"]


def test_cards_are_spread_over_the_machines_and_merged(fleet, east, west, hub):
    pauses = [Pause(run(f"echo {number} > {number}.txt")) for number in range(4)]
    keys = [
        server.start_card(hub.name, fleet.model.script(pause), policy="merge_when_green")
        for server, pause in zip([east, west] * 2, pauses, strict=True)
    ]
    places = [fleet.machine_of(session_of(west.running(key))).name for key in keys]
    assert sorted(places) == ["one", "one", "two", "two"]
    assert fleet.listing()["one"].startswith("Ready 2 ")
    assert all(check["ok"] for check in west.call("GET", "/api/doctor")["checks"])
    assert fleet.listing()["west"].startswith("Runs no sandboxes 0 ")

    for pause in pauses:
        pause.release()
    for key in keys:
        east.in_lane(key, "Done")

    assert [pull.merged for pull in hub.pulls.values()] == [True] * 4
    assert {f"{number}.txt" for number in range(4)} < set(
        git(hub.path, "ls-tree", "-r", "--name-only", "main").split()
    )
    assert "Traceback" not in fleet.logs()


def test_a_sandbox_is_reached_through_either_server(fleet, east, west, hub):
    with east.shell(hub.name, runtime="crabbox") as typing, west.terminal(typing.session) as other:
        key, path = typing.session, f"/api/interactive-sessions/{typing.session}"
        other.subscribe()
        assert (
            typing.run("head -c 3000000 /dev/zero | base64 | tail -n 40000 | wc -l")[0] == "40000"
        )
        other.expect("40000\r\n")
        assert west.message(key, "echo said-$((6*7))").is_success
        typing.expect("said-42")
        assert "said-42" in east.transcript(key)

        typing.run("head -c 2000000 /dev/urandom > big; sha256sum big > /tmp/sum")
        checkpoint = west.call("POST", f"{path}/checkpoints")["checkpoint"]["id"]
        typing.run("rm big")
        east.call("POST", f"{path}/checkpoints/{checkpoint}/restore")
        assert typing.run("sha256sum -c /tmp/sum") == ("big: OK", 0)

        typing.type("python3 app.py\r")
        until(lambda: west.session(key)["ports"].count(8123), "the app")
        for server in (east, west):
            with Visitor(server, key) as visitor:
                visitor.enter()
                assert visitor.post("/form", content="x" * 900_000).json()["body"] == "x" * 900_000
            with open_socket(server, f"interactive-sessions/{key}/desktop/ws") as desktop:
                assert desktop.recv(60) == VERSION


def test_a_runner_and_its_viewer_meet_across_servers(east, west, hub):
    person = east.as_person("runs-actions")
    job = Job(west, hub.name, "runs-actions")
    with person.terminal(job.key) as viewer, job.runner() as runner:
        viewer.subscribe()
        runner.send(output(b"from the runner"))
        viewer.expect("from the runner")
        viewer.type("keys")
        assert read_input(runner.recv(30))[1] == b"keys"
    person.stop_everything()


def test_a_shared_desktop_and_its_viewer_meet_across_servers(east, west):
    token, path = publish(east, "studio"), "desktop-hosts/studio/relay"
    messages = [os.urandom(size) for size in (1, 512 * 1024, 70_000)]

    with open_socket(east, f"{path}/host", token) as host:
        host.send(VERSION)
        with open_socket(west, f"{path}/viewer") as viewer:
            assert viewer.recv(30) == VERSION
            for sender, receiver in [(host, viewer), (viewer, host)]:
                for message in messages:
                    sender.send(message)
                assert [receiver.recv(30) for _ in messages] == messages

            with open_socket(east, f"{path}/viewer") as newer:
                assert closing(viewer) == (1000, "viewer replaced")
                assert closing(host) == (1000, "viewer disconnected")
                with open_socket(west, f"{path}/host", token) as again:
                    again.send(VERSION)
                    assert newer.recv(30) == VERSION
                assert closing(newer) == (1000, "host disconnected")


def test_a_change_on_one_server_reaches_a_page_on_the_other(east, west, hub):
    with open_socket(west, "live/ws") as page:
        key = east.call("POST", "/api/cards", repo=hub.name, prompt="Later")["card"]["id"]
        until(lambda: key in page.recv(30), "the news")


def test_a_mode_combines_work_from_both_machines(fleet, east, hub):
    first, second = Pause(run("echo one > a.txt")), Pause(run("echo two > a.txt"))
    fleet.model.on(" 1: attempt", first)
    fleet.model.on(" 2: attempt", second)
    key = east.start_card(hub.name, "Try it", mode="best_of_n", options={"attempts": 2})
    for pause in (first, second):
        pause.wait()
    assert [fleet.listing()[name][:7] for name in fleet.machines] == ["Ready 1", "Ready 1"]
    for pause in (first, second):
        pause.release()
    east.in_lane(key, "Human Review")

    east.act(key, "pick", choice=2)

    assert "+two" in east.card(key)["changes"]["patch"]


def test_a_follow_up_leaves_a_drained_machine_with_its_work(fleet, east, west, hub):
    key = east.start_card(hub.name, fleet.model.script(run("echo 1 > first")))
    before = east.settled(key)
    drained = fleet.machine_of(session_of(before))
    fleet.administer("drain", drained)
    assert fleet.listing()[drained.name].startswith("Drained")

    west.act(key, "follow_up", message=fleet.model.script(run("cp first second")))
    after = west.settled(key)

    assert fleet.machine_of(session_of(after)) is not drained
    assert paths(after) == ["first", "second"]
    since = east.api.get(f"/app/cards/{key}/review", params={"since": before["changes"]["commit"]})
    assert since.status_code == 200
    assert "second" in since.text


def test_a_lost_machine_is_waited_for_or_left_behind(fleet, east, west, hub):
    model, [kept, lost] = fleet.model, fleet.machines.values()
    fleet.administer("drain", kept)
    reviewed = east.start_card(hub.name, model.script(run("echo 1 > reviewed")))
    moved = east.start_card(hub.name, task := model.script(run("echo 1 > saved")))
    branch = east.settled(moved)["run"]["branch"]
    east.settled(reviewed)
    # The first attempt pushes once, and keeps trying to push more until it is stopped.
    push = f"git push origin HEAD:{branch}"
    early = f"echo 1 > pushed; git add .; git commit -qm early; {push}"
    late = "echo 1 > late; git add .; git commit -qm late; until [ -e ~/cut ]; do sleep 0.2; done; "
    late += f"while :; do {push}; sleep 1; done"
    follow_up = model.script(run(early), run(late), Pause(say("Done.")))
    east.act(moved, "follow_up", message=follow_up)
    old = session_of(east.running(moved))
    until(lambda: "the sandbox pushed" in east.transcript(old), "its push")
    [home] = until(lambda: list(lost.data.glob("workspaces/*/checkout/late")), "its next step")
    with east.shell(hub.name) as shell:
        shell.run("SURVIVOR=yes")
    fleet.administer("resume", kept)

    lost.namespace.cut_off()
    (home.parents[1] / "home/cut").touch()
    until(lambda: west.session(shell.session)["unreachable"], "the loss to show")

    assert west.session(shell.session)["status"] in ("attached", "detached")
    assert west.card(moved)["lane"] == "Running"
    assert fleet.listing()[lost.name].startswith("Unreachable 2 ")
    assert "Move to another machine" in west.api.get(f"/app/cards/{moved}").text
    with west.terminal(shell.session) as terminal:
        assert terminal.subscribe()[1] == {"error": f"the machine {lost.name} is unreachable"}
    assert west.act(reviewed, "approve")["lane"] == "Done"  # From its copy in storage.

    model.on(follow_up, run("ls saved pushed > found"))
    west.act(moved, "relocate")
    card = west.in_lane(moved, "Human Review")
    assert fleet.machine_of(session_of(card)) is kept
    assert paths(card) == ["found", "pushed", "saved"]
    assert task in user_messages(model.requests_about(follow_up)[-1])[-1]

    lost.namespace.reconnect()
    until(lambda: "its last work was saved" in east.transcript(old), fleet.logs)
    until(lambda: not east.session(shell.session)["unreachable"], "its return")
    with east.terminal(shell.session) as terminal:
        terminal.subscribe()
        assert terminal.run("echo $SURVIVOR")[0] == "yes"
    assert "late" in east.api.get(f"/app/sessions/{old}/diff/from/0").text
    assert git(hub.path, "log", "-1", "--format=%s", branch) == "early"
    assert east.card(moved)["changes"]["commit"] == card["changes"]["commit"]
    east.act(moved, "approve")
    assert git(hub.path, "rev-parse", branch) == card["changes"]["commit"]
    assert len(branches(hub.path)) == 3


def test_a_terminal_outlasts_a_restart_of_postgresql_and_redis(fleet, east, hub):
    with east.shell(hub.name) as shell:
        for name in ("postgresql", "redis"):
            fleet.stack.kill(name)
        refused = east.api.get("/api/state")
        assert shell.run("echo $((6*7))") == ("42", 0)
        for name in ("postgresql", "redis"):
            fleet.stack.start(name)

        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
        assert "the database is not answering" in refused.json()["error"]
        for server in fleet.servers:
            until(lambda server=server: server.api.get("/api/state").is_success, "the database")
        assert shell.run("echo $((7*7))") == ("49", 0)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"CRABBOX_TOKEN_ENCRYPTION_KEY": "another"}, "encryption key is not the fleet's"),
        ({"CRABFLEET_STORAGE_URL": "s3://other"}, "CRABFLEET_STORAGE_URL must be the same"),
        ({"REDIS_URL": " "}, "REDIS_URL must be set"),
    ],
)
def test_a_machine_with_the_wrong_settings_is_not_let_in(fleet, tmp_path, change, complaint):
    done = Server(tmp_path, **fleet.settings | change).command("join", "--address", "127.0.0.1")

    assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr
    assert len(fleet.listing()) == 4
