"""The command line with no Crabfleet behind it."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.cli import Program, crabfleet

HOSTILE = "a\x1b]0;title\x07b\x1b[2Jc\x9b1md\re\nforged: line"
# Runs it as if these were not installed, or not part of this system.
WITHOUT = """import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
from crabfleet.cli.main import main
main()"""
RAW_UNTIL_TERMINATED = """#!/bin/sh
trap "stty $(stty -g); exit" TERM
stty raw; echo raw; for tick in $(seq 100); do sleep 0.1; done"""
LINUX_ONLY = "django celery asyncssh psutil fcntl termios crabfleet.supervisor sessions.wire.unix"


@pytest.fixture
def hostile():
    """The address of a server whose every text has escape sequences in it."""
    fields = ["id", "owner", "status", "activity", "runtime", "repo", "summary", "login", "role"]
    fields += ["key", "kind", "title", "reason"]
    item = dict.fromkeys(fields, HOSTILE) | {"parentSessionId": None}
    reply = {"fleet": {"sessions": [item]}, "items": [item], "user": item, "error": HOSTILE}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if "IS-404" in self.path else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply, ensure_ascii=False).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("line", ["list", "inbox", "whoami", "--json list", "status IS-404"])
def test_the_servers_text_stays_text(hostile, tmp_path, line):
    cli = crabfleet(tmp_path, CRABFLEET_API_URL=hostile, CRABFLEET_TOKEN="t")

    with cli.in_terminal("--plain", *line.split()) as screen:
        screen.wait()

    shown = screen.shown.decode()
    assert "forged" in shown
    assert "\nforged" not in shown
    assert shown.replace("\r\n", "").isprintable()


def test_the_client_needs_nothing_that_only_linux_has(hostile, tmp_path):
    command = [sys.executable, "-c", WITHOUT, LINUX_ONLY]
    cli = Program(command, tmp_path, CRABFLEET_API_URL=hostile, CRABFLEET_TOKEN="t")

    assert "login: " in cli("whoami")
    assert cli.refusal("attach", "IS-404")[0] == 5  # That server has no sockets.


def test_help_loads_nothing_slow(tmp_path):
    cli = Program([sys.executable, "-c", WITHOUT, "httpx asyncio pydantic rich django"], tmp_path)

    assert "--json" in cli("--help")


def test_commands_and_flags_are_completed(tmp_path):
    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return crabfleet(tmp_path, _CRABFLEET_COMPLETE="complete_bash", **words)().split()

    assert completions("crabfleet card ap") == ["approve"]
    assert completions("crabfleet list --js") == ["--json"]


def test_a_token_is_kept_from_a_server_that_it_is_not_for(hostile, tmp_path):
    """That server would answer any token."""
    cli = crabfleet(tmp_path, CRABFLEET_API_URL=f"{hostile}/own", CRABFLEET_TOKEN="t")

    assert cli.run("whoami", "--api", f"{hostile}/own/").returncode == 0
    assert cli.run("whoami", "--api", hostile).returncode == 3
    assert cli.run("whoami", "--data-dir", tmp_path, "--token", "local").returncode == 2


def test_a_signal_reaches_the_ssh_that_runs_the_command(tmp_path):
    (tmp_path / "ssh").write_text(RAW_UNTIL_TERMINATED)
    (tmp_path / "ssh").chmod(0o755)
    cli = crabfleet(tmp_path, PATH=f"{tmp_path}:/usr/bin", CRABFLEET_SSH_HOST="127.0.0.1")

    with cli.in_terminal("attach", "IS-101") as screen:
        screen.expect("raw")
        screen.process.terminate()
        screen.process.wait(30)
        assert screen.settings == screen.first_settings

    assert cli.run("mcp").returncode == 3
