"""`crabfleet attach` in a real PTY."""

import signal

import pytest

from tests.support.cli import crabfleet
from tests.support.waiting import until

LEAVES_OTHER_SCREEN, SHOWS_CURSOR = b"\x1b[?1049l", b"\x1b[?7;25h"


@pytest.fixture
def cli(server, tmp_path):
    return crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(server.data))


def test_new_attaches_follows_the_size_and_detaches(cli, server, repo):
    with cli.in_terminal("new", "--repo", repo, "--command", "bash --norc") as screen:
        screen.expect("attached to")
        screen.expect("$")
        screen.type("stty size\r")
        screen.expect("30 100")
        screen.type("until stty size | grep 40; do sleep 0.1; done\r")
        screen.resize(132, 40)
        screen.expect("40 132")
        screen.type("echo wait''ing; sleep 600\r")
        screen.expect("waiting")
        screen.type("\x03")
        screen.expect("$")
        screen.type("stty -icanon -echo; echo pas''te; head -c 300000 | wc -c\r")
        screen.expect("paste")
        screen.type("x" * 300_000)
        screen.expect("300000")
        screen.type("\x1d")
        assert screen.wait() == 0
        assert screen.settings == screen.first_settings

    key = screen.shown.partition(b"session: ")[2].split()[0].decode()
    until(lambda: server.session(key)["status"] == "detached")


@pytest.mark.parametrize(
    ("ending", "status"), [("kitty's key", 0), ("session ends", 0), ("terminated", 143)]
)
def test_the_terminal_is_always_put_back(cli, server, repo, ending, status):
    key = server.open_session(repo, command="bash")
    with cli.in_terminal("attach", key) as screen:
        screen.expect("$")
        screen.type("printf '\\033[?1049h\\033[?25l'; echo fu''ll\r")
        screen.expect("full")
        assert screen.settings != screen.first_settings

        if ending == "terminated":
            screen.process.send_signal(signal.SIGTERM)
        else:
            screen.type("\x1b[93;5u" if ending == "kitty's key" else "exit\r")

        assert screen.wait() == status
        assert screen.settings == screen.first_settings
    afterwards = screen.shown.rpartition(b"full")[2]
    assert LEAVES_OTHER_SCREEN in afterwards
    assert SHOWS_CURSOR in afterwards


def test_keys_typed_ahead_are_kept_and_a_flood_is_shown_to_its_end(cli, server, repo):
    with cli.in_terminal("attach", server.open_session(repo, command="bash")) as screen:
        screen.type("seq 300000; echo fin''ished\r")
        screen.expect("finished")


def test_one_can_detach_from_a_program_that_reads_nothing(cli, server, repo):
    with cli.in_terminal("attach", server.open_session(repo, command="bash")) as screen:
        screen.expect("$")
        screen.type("stty raw -echo; echo de''af; sleep 600\r")
        screen.expect("deaf")
        screen.type("x" * 2_000_000 + "\x1d")
        assert screen.wait() == 0


def test_a_missing_session_leaves_the_screen_alone(cli):
    with cli.in_terminal("attach", "IS-999999") as screen:
        assert screen.wait() != 0
        assert screen.settings == screen.first_settings
    assert b"not found" in screen.shown
    assert b"\x1b" not in screen.shown


@pytest.mark.slow
def test_it_reconnects_when_the_server_comes_back(own_server, source, tmp_path):
    cli = crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(own_server.data))
    key = own_server.open_session(own_server.enable(source), command="bash")
    with cli.in_terminal("attach", key) as screen:
        screen.expect("$")
        screen.type("kept=42; echo se''t\r")
        screen.expect("set")

        own_server.interrupt()
        screen.expect("reconnecting")
        screen.type("kept=dropped\r")
        own_server.start()

        screen.expect("attached to")
        screen.expect("set")
        screen.type("echo $kept-still\r")
        screen.expect("42-still")
