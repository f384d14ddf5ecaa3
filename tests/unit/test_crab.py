"""The repo shell, as a real program."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
import yaml
from pydantic import TypeAdapter

from sessions.manifests import replies

COMMAND = [sys.executable, "-P", "-m", "crabfleet.crab"]
MCP_SERVER = """
from mcp.server import MCPServer

server = MCPServer("demo")

@server.tool()
def repeat(word: str, times: int) -> str:
    return word * times

server.run()
"""


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "CRAB_HOME": str(self.home)}

    def run(self, *words, program=COMMAND, stdin=""):
        return subprocess.run(
            [*program, *words],
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
        )

    def json(self, *words):
        return json.loads(self.run(*words, "--json").stdout)

    def repo(self, folder, files=None, **manifest):
        for name, text in {"MANIFEST.yaml": yaml.dump(manifest), **(files or {})}.items():
            path = self.folder / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return self.folder / folder

    def stored(self, name):
        return json.loads((self.home / name).read_text())


@pytest.fixture
def crab(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    (shell.home / "state.json").unlink(missing_ok=True)  # Which ends the heartbeat.


@pytest.fixture
def web():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            server.requests.append((self.command, self.path, body))
            self.send_response(503 if self.path.startswith("/down") else 200)
            self.end_headers()
            self.wfile.write(b"\x1b[2Janswer")
            with suppress(OSError):
                while self.path == "/drip":
                    self.wfile.write(b".")
                    time.sleep(0.1)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def claw(name, text):
    return {f"CRAB/claws/{name}.sh": text}


def test_the_latest_repo_wins_a_name_and_followed_ones_lend_theirs(crab):
    crab.repo("a", claw("hi", "echo a"), name="app")
    crab.repo("b", claw("hi", "echo b"), name="App")
    crab.repo("c", claw("hi", "echo c") | claw("only", "basename $PWD"), name="lib")

    crab.run("enter", "a")
    crab.run("enter", "b")
    again = crab.json("enter", "a")
    assert not again["changed"]
    assert [place["name"] for place in again["stack"]] == ["app", "app-2"]

    crab.run("follow", "lib")
    said = [crab.run("tool", name).stdout for name in ("HI", "app/hi", "lib/hi", "only")]
    assert said == ["b\n", "a\n", "c\n", "c\n"]

    assert crab.run("leave").stdout == "Left app-2. Now in app.\n"
    crab.run("follow", "--stop", "lib")
    tools = [(tool["repo"], tool["name"]) for tool in crab.json("whoami")["tools"]]
    assert tools == [("app", "hi"), ("app", "health"), ("app", "tick")]


def test_shells_at_once_lose_nothing(crab):
    names = [crab.repo(name).name for name in "abcdef"]
    with ThreadPoolExecutor(len(names)) as shells:
        codes = [done.returncode for done in shells.map(lambda n: crab.run("enter", n), names)]

    assert codes == [0] * len(names)
    assert sorted(place["name"] for place in crab.stored("state.json")["stack"]) == names


def test_the_heartbeat_runs_from_enter_to_leave_and_comes_back_if_killed(crab):
    crab.repo("app", {"TICK.md": "---\nheartbeat: 1\n---\n"})
    crab.run("enter", "app")
    until(lambda: crab.stored("tick-app.json")["count"] > 1)

    psutil.Process(first := crab.stored("heartbeat.json")["pid"]).kill()
    until(lambda: has_ended(first))
    count = crab.stored("tick-app.json")["count"]
    crab.run("whoami")
    until(lambda: crab.stored("tick-app.json")["count"] > count)

    second = crab.json("status")["heartbeat_pid"]
    assert not has_ended(second)
    crab.run("leave")
    until(lambda: has_ended(second))
    assert not (crab.home / "tick-app.json").exists()


def test_health_follows_loopback_ports_and_a_trigger_beats_early(crab):
    with socket.socket() as store, socket.create_server(("127.0.0.2", 0)) as elsewhere:
        store.bind(("127.0.0.1", 0))
        needs = [
            {"service": "store", "port": store.getsockname()[1]},
            {"service": "far", "host": "127.0.0.2", "port": elsewhere.getsockname()[1]},
        ]
        crab.repo("app", depends_on=needs, ticks={"triggers": ["dependency.restart"]})
        crab.run("enter", "app")
        down = crab.run("tool", "health")
        assert (down.returncode, down.stdout.splitlines()[0]) == (1, "app: unhealthy")

        store.listen()
        until(lambda: crab.stored("tick-app.json")["cause"] == "dependency.restart")
        [beat] = TypeAdapter(replies.Status).validate_python(crab.json("status")).stack
        assert beat.health.state == "healthy"
        assert [check.ok for check in beat.health.checks] == [True, True, True, None]
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()

    (crab.home / "state.json").unlink()
    until(lambda: has_ended(crab.stored("heartbeat.json")["pid"]))


def test_only_running_a_tool_runs_code_or_calls_an_endpoint(crab, web):
    marker = crab.folder / "ran"
    python = f"open({str(marker)!r}, 'w')"
    files = claw("mark", f"touch {marker}") | {"yaml.py": python, "sitecustomize.py": python}
    tools = [{"name": "health", "endpoint": web.url}, {"type": "mcp", "path": "yaml.py"}]
    ticks = {"heartbeat": 1, "on_tick": ["mark"]}
    crab.repo(".", files, name="app", tools=tools, ticks=ticks, port=web.server_port)

    for command in "list", "inspect", "enter", "watch", "follow":
        assert crab.run(command, ".").returncode == 0
    until(lambda: crab.stored("tick-app.json")["count"] > 1)
    assert crab.stored("tick-app.json")["skipped_actions"] == ["mark"]
    assert (marker.exists(), web.requests) == (False, [])

    crab.run("tool", "mark")
    assert marker.exists()


def test_a_broken_manifest_is_entered_with_a_warning(crab):
    crab.repo("app", {"MANIFEST.yaml": "name: a\n  b: c\n", "install.sh": ""})

    entered = crab.run("enter", "app")

    assert entered.returncode == 0
    assert entered.stderr.startswith("warning: MANIFEST.yaml:2: not valid YAML")
    assert "install.sh" in entered.stdout
    assert crab.stored("tick-app.json")["health"]["state"] == "degraded"


def test_scripts(crab):
    files = {
        **claw("echo", 'printf "%s|" "$@"; cat; printf "\\033[31mred" >&2; exit 3'),
        **claw("slow", "sleep 60 & echo $!; wait"),
        **claw("loud", "head -c 5000000 /dev/zero | tr '\\0' x"),
    }
    crab.repo("app", files, provides=["ghost"])
    crab.run("enter", "app")

    plain = crab.run("tool", "echo", "--", "--json", "$(id) b", "--", stdin="piped")
    assert (plain.returncode, plain.stdout, plain.stderr) == (3, "--json|$(id) b|--|piped", "red")
    reply = crab.json("tool", "echo", "--help", "-x")
    assert (reply["exit_code"], reply["stdout"], reply["stderr"]) == (3, "--help|-x|", "red")

    slow = crab.json("tool", "--timeout", "1", "slow")
    assert (slow["exit_code"], slow["timed_out"]) == (124, True)
    until(lambda: has_ended(int(slow["stdout"])))

    loud = crab.json("tool", "loud")
    assert (loud["exit_code"], loud["truncated"], len(loud["stdout"])) == (0, True, 256 * 1024)
    ghost = crab.json("tool", "ghost")
    assert (ghost["exit_code"], "unresolved" in ghost["stderr"]) == (127, True)


def test_http_tools(crab, web):
    tools = [
        {"name": "up", "endpoint": f"{web.url}/up"},
        {"name": "down", "endpoint": f"{web.url}/down?a=1", "method": "get"},
        {"name": "drip", "endpoint": f"{web.url}/drip"},
    ]
    crab.repo("app", tools=tools)
    crab.run("enter", "app")

    assert crab.run("tool", "up", "a b").stdout == "answer"
    down = crab.json("tool", "down", "x")
    assert (down["exit_code"], down["http_status"]) == (1, 503)
    assert web.requests == [("POST", "/up", b'{"args":["a b"]}'), ("GET", "/down?a=1&args=x", b"")]
    assert crab.json("tool", "--timeout", "0.5", "drip")["timed_out"]


def test_mcp_tools(crab):
    files = {"server.py": f"#!{sys.executable}{MCP_SERVER}", "broken.sh": "echo oops >&2"}
    tools = [{"name": name, "type": "mcp"} for name in ("server", "broken")]
    crab.repo("app", files, tools=tools)
    crab.run("enter", "app")

    reply = crab.json("tool", "server", "repeat", "word=12", "times=3")
    assert (reply["exit_code"], reply["stdout"]) == (0, "121212\n")
    broken = crab.json("tool", "broken")
    assert broken["exit_code"] == 126
    assert broken["stderr"].startswith("oops\ncrab: cannot run broken")


def test_watch_keeps_pulling_outputs_from_inside_the_repo(crab):
    (crab.folder / "secret").write_text("secret")
    pushes = [{"name": "log", "path": "run.log", "interval": 1}, {"name": "x", "path": "../secret"}]
    repo = crab.repo("app", {"run.log": "one", "outputs/n.txt": "7"}, io={"pushes": pushes})

    outputs = crab.json("watch", "app")["outputs"]
    assert {each["name"]: each["text"] for each in outputs} == {"log": "one", "x": "", "n": "7"}

    (repo / "run.log").write_text("x" * 9000 + "two")
    until(lambda: crab.stored("watch-app.json")["outputs"][0]["text"] == "x" * 4093 + "two")
    crab.run("watch", "app", "--stop")
    assert not (crab.home / "watch-app.json").exists()


def test_nothing_puts_an_escape_sequence_on_the_terminal(crab):
    bad = "\x1b]0;title\x07\x1b[2J\x9b1m\x1bc\r"
    tools = [{"name": f"t{bad}", "description": bad}, {"name": "u", "path": bad}]
    files = {"outputs/log": f"seen{bad}", f"CRAB/claws/{bad}.sh": ""}
    folder = crab.repo(f"r{bad}", files, name=f"n{bad}", summary=bad, tools=tools).name
    commands = [["list"], ["enter", folder], ["inspect", folder], ["watch", folder], ["status"]]

    done = [crab.run(*words) for words in [*commands, ["tool", bad], ["status", bad]]]

    assert [each.returncode for each in done] == [0, 0, 0, 0, 0, 127, 2]
    shown = "".join(each.stdout + each.stderr for each in done)
    assert "seen" in shown
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown)


def test_refusals_name_the_cause_and_damaged_state_is_kept(crab):
    assert crab.json("leave") == {"error": "no repo is entered"}
    assert "nowhere is not a folder" in crab.json("enter", "nowhere")["error"]

    (crab.home / "state.json").write_text('{"stack": 1}')
    refused = crab.run("enter", ".")
    assert (refused.returncode, "state.json is damaged" in refused.stderr) == (1, True)
    assert crab.stored("state.json") == {"stack": 1}


def test_bash_completes_commands_tools_and_repos(crab):
    crab.repo("a", claw("deploy", ""), name="tides")
    crab.repo("b", name="tin")
    crab.run("enter", "a")
    script = f"""
        crab() {{ {shlex.join(COMMAND)} "$@"; }}
        eval "$(crab completions bash)"
        try() {{ COMP_WORDS=(crab "$@"); COMP_CWORD=$#; _crab; echo "${{COMPREPLY[*]}}"; }}
        try w; try tool d; try follow ti
    """

    offered = crab.run(script, program=["bash", "-c"]).stdout

    assert offered.splitlines() == ["whoami watch", "deploy", "tides tin"]
