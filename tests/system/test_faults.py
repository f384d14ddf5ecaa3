"""Killing the server's processes under a working agent."""

import signal

import psutil
import pytest

from tests.support.model import Pause, run, say, user_messages
from tests.support.repos import git
from tests.support.server import paths
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def kill_and_await_successor(server, name):
    victim = server.child(name)
    victim.kill()
    until(
        lambda: f"The {name} process ended" in server.output and server.child(name) != victim, name
    )


def test_the_agent_carries_on_while_web_worker_beat_and_host_are_killed(own_server, source, model):
    server = own_server
    pauses = {
        name: Pause(run(f"echo {name} >> steps")) for name in ("web", "worker", "beat", "host")
    }
    key = server.start_card(server.enable(source), model.script(*pauses.values(), say("Survived.")))
    session = server.running(key)["run"]["sessionId"]
    [agent] = until(lambda: server.agents(session))

    for name, pause in pauses.items():
        pause.wait()  # The model is in the middle of a reply.
        kill_and_await_successor(server, name)
        assert server.agents(session) == [agent]
        assert len(server.keepers()) == 1
        pause.release()

    card = server.settled(key)
    assert (card["run"]["attempt"], card["run"]["summary"]) == (1, "Survived.")
    assert "+web\n+worker\n+beat\n+host\n" in card["changes"]["patch"]
    assert [pause.arrivals for pause in pauses.values()] == [1, 1, 1, 2]
    assert "Traceback" not in server.logs()


def test_a_run_that_ends_with_no_server_at_all_is_not_lost(own_server, source, model):
    server = own_server
    pause = Pause(run("echo 1 > one"))
    key = server.start_card(server.enable(source), model.script(pause, say("All alone.")))
    pause.wait()
    orphans = [server.child(name) for name in ("web", "worker", "beat")]

    server.process.kill()
    until(lambda: not [each for each in orphans if each.is_running() and each.status() != "zombie"])
    pause.release()
    until(lambda: not server.keepers(), "the agent to finish")
    server.start()

    card = server.settled(key)
    assert (card["run"]["summary"], card["changes"]["totals"]["files"]) == ("All alone.", 1)


def test_killing_the_host_again_and_again_during_a_start_makes_one_agent(own_server, source, model):
    server = own_server
    pause = Pause(say("Once."))
    key = server.start_card(server.enable(source), model.script(run("echo ran >> count"), pause))
    until(lambda: list(server.data.glob("sessions/IS-*")), "the host to take the session")
    for _ in range(3):
        kill_and_await_successor(server, "host")
        until(lambda: server.child("host").net_connections("unix"), "the host to listen")

    pause.wait()
    assert len(server.keepers()) == 1
    pause.release()
    assert server.settled(key)["changes"]["totals"]["additions"] == 1


def test_a_stop_outlasts_a_restart_before_the_agent_has_heard_of_it(own_server, source, model):
    server = own_server
    stuck = Pause(say("Never said."))
    key = server.start_card(server.enable(source), model.script(run("touch kept"), stuck))
    stuck.wait()
    server.child("worker").suspend()
    server.act(key, "stop")
    server.child("worker").kill()
    server.interrupt()
    server.start()

    card = server.settled(key)
    assert (card["run"]["status"], card["run"]["attempt"]) == ("canceled", 1)
    assert card["changes"]["totals"]["files"] == 1
    assert server.keepers() == []


def test_a_killed_keeper_costs_its_session_but_not_its_work(server, repo, model):
    stuck = Pause(say("Never said."))
    words = model.script(run("echo edited >> README.md; echo new > untracked"), stuck)
    key = server.start_card(repo, words)
    stuck.wait()
    [keeper] = server.keepers()
    inside = keeper.children(True)

    keeper.send_signal(signal.SIGKILL)
    card = server.settled(key)

    assert "cut short" in card["run"]["error"]
    assert [file["path"] for file in card["changes"]["files"]] == ["README.md", "untracked"]
    assert stuck.arrivals == 1
    until(lambda: not psutil.wait_procs(inside, timeout=0)[1], "the sandbox to end", 10)
    later = model.script(say("I remember."))
    server.act(key, "follow_up", message=later)
    assert server.settled(key)["run"]["summary"] == "I remember."
    assert words in str(model.requests_about(later))


def test_down_stops_everything_and_saves_the_work(own_server, source, model):
    server = own_server
    repo = server.enable(source)
    stuck = Pause(say("Never said."))
    key = server.start_card(repo, model.script(run("touch by-agent"), stuck))
    with server.shell(repo) as shell:
        shell.run("echo mine > by-person")
    stuck.wait()
    processes = psutil.Process(server.process.pid).children(True)
    server.interrupt()

    assert "Stopped 2 sessions" in server.command("down").stdout
    until(lambda: not psutil.wait_procs(processes, timeout=0)[1], "every process to end", 10)

    server.start()
    assert server.settled(key)["changes"]["files"][0]["path"] == "by-agent"
    server.ended(shell.session)
    server.act_on_session(shell.session, "push")
    assert git(source, "show", f"crabfleet/{shell.session.lower()}:by-person") == "mine"


def test_down_ends_a_fetch_that_is_under_way(own_server, source):
    server = own_server
    repo = server.enable(source)
    (server.home / ".gitconfig").write_text("[uploadpack]\npackObjectsHook = sleep 300 && \n")
    server.start_card(repo, "Anything")

    def fetching():
        return [each for each in server.child("host").children(True) if each.name() == "sleep"]

    slow = until(fetching, "the fetch to begin")
    assert server.command("down").returncode == 0

    until(lambda: not psutil.wait_procs(slow, timeout=0)[1], "the fetch to end", 10)


def test_many_noisy_sessions_do_not_get_in_the_way(server, repo):
    noise = "while :; do seq 20 | sed s/^/$RANDOM-/; sleep 0.1; done"
    sessions = [server.open_session(repo, command=noise) for _ in range(15)]
    key = server.call("POST", "/api/cards", repo=repo, prompt="Move me")["card"]["id"]

    while not all(server.session(each)["lastLine"] for each in sessions):
        for lane in ("Done", "Todo"):
            assert server.act(key, "move", lane=lane)["lane"] == lane

    for each in sessions:
        server.act_on_session(each, "stop")
    assert {server.ended(each)["status"] for each in sessions} == {"stopped"}


def test_a_conversation_that_was_damaged_gives_way_to_a_new_one(server, repo, model):
    key = server.start_card(repo, task := model.script(run(f"touch first; touch ~/{repo[6:]}")))
    server.settled(key)
    [mark] = server.data.glob(f"workspaces/*/home/{repo[6:]}")
    for path in mark.parent.glob(".codex/sessions/**/*.jsonl"):
        path.write_text("")

    server.act(key, "follow_up", message=(follow_up := model.script(run("touch second"))))

    until(lambda: paths(server.card(key)) == ["first", "second"], lambda: server.describe(key))
    assert task in user_messages(model.requests_about(follow_up)[0])[-1]
