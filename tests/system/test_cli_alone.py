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
