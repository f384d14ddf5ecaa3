"""The command line against a real server: sessions, cards, repos and signing in."""

import json
import re
import subprocess

import pytest

from tests.support.cli import crabfleet
from tests.support.model import run, say
from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.waiting import until
from tests.web.conducting import fenced

HOSTILE = "a\x1b]0;title\x07b\x1b[2Jc\x9b1md\re"


@pytest.fixture
def cli(server, tmp_path):
    """On the server's own machine, with nothing set up."""
    return crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(server.data))


def test_a_session_from_start_to_end(cli, server, source):
    cli.folder = source
    status, cause = cli.refusal("new", "--command", "bash")
    assert (status, "crabfleet repo add" in cause) == (1, True)
    repo = cli.facts("repo", "add")["repo"]

    made = cli.facts("new", "--command", "bash", "--summary", "the first", "--", "--norc", "-i")
    key = made["session"]
    assert (made["repo"], made["status"], made["command"]) == (repo, "ready", "bash --norc -i")
    assert server.api.get(made["url"]).status_code == 200
    child = cli.json("new", "--command", "cat", "--parent", key)["session"]["id"]
    cli("summary", child, "the", "second")
    listed = f"  {key}  ready  container  {repo}  - the first\n    {child}  ready  container  "
    assert f"{listed}{repo}  - the second\n" in cli("list")

    with cli.in_terminal("logs", key, "--follow") as logs:
        cli("message", key.lower(), stdin=b"echo $((6 * 7))-said\r\n")
        logs.expect("message sent")
        until(lambda: "42-said" in cli("transcript", key))
        assert cli.facts("delete", key)["status"] in ("stopping", "stopped")
        assert logs.wait() == 0
    assert logs.shown.count(b"message sent") == 1
    assert cli.facts("status", key)["status"] == "stopped"


def test_checkpoints(cli, shell):
    shell.run("echo one > note")
    saved = cli.facts("checkpoint", shell.session, "--note", "before")["checkpoint"]
    shell.run("echo two > note")

    assert re.search(f"{saved} .* before", cli("checkpoints", shell.session))
    cli("restore", shell.session, saved)
    assert "one" in shell.run("cat note")


def test_a_card_from_writing_to_merging(cli, server, source, repo, model):
    script = model.script(run(r"printf 'new\r\n\033[2J\n' > made.txt"), say(HOSTILE))
    options = ["--repo", repo, "--title", "Make it"]
    key = cli.facts("card", "new", *options, "-", stdin=script.encode())["card"]
    assert cli.refusal("card", "wait", key) == (1, f"error: {key}: it has not been started\n")

    assert cli.facts("card", "start", key, "--wait")["lane"] == "Human Review"

    assert f"{key}  Human Review  solo  {repo}  - Make it" in cli("card", "list", "--lane=Review")
    assert f"{key}  Review  Make it" in cli("inbox")
    shown, diff = cli("card", "show", key), cli("card", "diff", key)
    assert "made.txt +2 -0" in shown
    assert "+new<0D>\n+<1B>[2J\n" in diff
    assert (shown + diff).replace("\n", "").isprintable()
    patch = cli("card", "diff", key, "--raw").encode()
    subprocess.run(["git", "apply", "--check"], input=patch, cwd=source, check=True)

    assert cli.run("card", "approve", key, "--commit", "0" * 40).returncode == 1
    assert cli.run("card", "approve", key, "--commit", "").returncode == 2
    short = cli.facts("card", "show", key)["commit"][:7].upper()
    assert cli.facts("card", "approve", key, "--commit", short, "--wait")["lane"] == "Done"
    cli("card", "act", key, "archive")
    assert key not in cli("card", "list")


def test_a_plan_is_shown_whole_before_it_is_approved(cli, repo, model):
    metric = {"command": "cat size", "direction": "lower", "target": 5}
    goal = {"plan": "Shrink it.", "metric": metric, "gates": ["true\rfalse"]}
    key = cli.facts("card", "new", "--repo", repo, "--mode", "loop", "Make it smaller")["card"]
    model.on(f"{key} planner: plan", say(fenced(goal, "I propose this.")))

    shown = cli("card", "start", key, "--wait")

    assert "actions: message, approve_plan\n" in shown
    plan = "  Shrink it.\n  metric: cat size\n  target: 5 or lower\n  gate: true<0D>false\n"
    assert f"proposed plan:\n{plan}" in shown
    assert "wayfinder" in cli("card", "workflows", "--repo", repo)


def test_a_forge_takes_a_repos_short_name(cli, repo):
    options = ["--mode", "forge", "--repo", repo.partition("/")[2]]

    assert cli.facts("card", "new", *options, "A timer")["repo"] == repo


def test_waiting_says_how_a_card_ended(cli, server, repo, model):
    key = server.start_card(repo, model.script(run("sleep 600")))

    assert cli.run("card", "wait", key, "--timeout", "0.3").returncode == 124
    cli("card", "act", key, "stop")
    assert cli.run("card", "wait", key).returncode == 1


def test_what_a_session_shows_stays_text(cli, shell):
    shell.run(r"printf 'a\033]0;title\007b\302\2331m-marked\n'")

    with cli.in_terminal("transcript", shell.session) as screen:
        assert screen.wait() == 0

    assert b"-marked" in screen.shown
    assert screen.shown.decode().replace("\r\n", "").isprintable()


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["status", "IS-999999"], 4, "not found"),
        (["status", "../state"], 2, "is not an id"),
        (["stauts"], 2, "Did you mean 'status'"),
        (["whoami", "--agent-id", "IS-101"], 2, "goes with"),
        (["whoami", "--api", "http://fleet.invalid", "--token", "t"], 2, "unencrypted"),
        (["whoami", "--token", "crab_wrong"], 3, "invalid token"),
    ],
)
def test_a_refusal_has_a_cause_and_a_status(cli, words, status, cause):
    done = cli.run(*words)

    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


def test_doctor_tries_every_part(cli):
    checks = {
        check["name"]: check for check in json.loads(cli.run("doctor", "--json").stdout)["checks"]
    }

    parts = ["api", "auth", "sandbox", "agents", "keys", "database", "broker", "storage"]
    assert {name: checks[name]["fix"] for name in parts} == dict.fromkeys(parts, "")
    assert {"user", "role", "sessions", "beat"} < set(checks)


@pytest.mark.slow
def test_signing_in_and_out_from_another_machine(server, tmp_path):
    cli, ada = crabfleet(tmp_path / "laptop"), server
    assert cli.refusal("list")[0] == 3

    with cli.in_terminal("login", f" {server.url}/ ", "--no-input") as screen:
        screen.expect("/native/link/")
        screen.expect("\n")
        link = re.search(r"http\S+", screen.shown.decode())[0]
        ada.api.headers["Origin"] = server.url
        try:
            assert "Approved" in ada.submit(link).text
        finally:
            del ada.api.headers["Origin"]
        assert screen.wait() == 0

    (logins,) = cli.home.rglob("logins.json")
    assert logins.stat().st_mode & 0o077 == 0
    assert cli.facts("whoami")["server"] == server.url
    cli.folder = make_repo(tmp_path / "clone")
    published = make_repo(tmp_path / "published")
    subprocess.run(["git", "remote", "add", "origin", published], cwd=cli.folder, check=True)
    assert cli.facts("repo", "add")["repo"] == "local/published"
    assert cli.facts("card", "new", "Later")["repo"] == "local/published"

    token = json.loads(logins.read_text())[server.url]
    cli("logout")
    assert cli.refusal("whoami", "--api", server.url, "--token", token)[0] == 3


@pytest.mark.slow
def test_setup_guides_a_first_run(tmp_path, source):
    with Server(tmp_path / "server") as server:
        cli = crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(server.data))
        cli.folder = source
        assert "keys: FAILED" in cli.run("setup", "--no-input").stdout
        with cli.in_terminal("setup") as screen:
            for question, answer in [("Provider", ""), ("Key", "sk-dummy-key"), ("(y/n)", "y")]:
                screen.expect(question)
                screen.type(f"{answer}\n")
            screen.expect("Ready.")
            assert screen.wait() == 0
        assert b"sk-dummy-key" not in screen.shown

    assert cli("state") == f"{server.data}\n"
    assert cli.refusal("list")[0] == 5
    assert "api: FAILED" in cli.run("doctor").stdout
