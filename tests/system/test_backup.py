"""Backing up a fleet at work, restoring it elsewhere, and moving it to PostgreSQL and a bucket."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext
from pathlib import Path
from zipfile import ZipFile

import httpx
import pytest

from tests.support.model import Pause, run, say
from tests.support.repos import git
from tests.support.server import Server, paths
from tests.support.stack import Stack, chosen_stack, new_deployment
from tests.support.waiting import until

pytestmark = pytest.mark.slow

MANAGE = Path(__file__).parents[2] / "manage.py"
JSON_LOGS = {"CRABFLEET_LOG_FORMAT": "json", "CRABFLEET_LOG_LEVEL": "info"}


def succeeds(server, *words):
    done = server.command(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(server, *words):
    done = server.command(*words)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


def rows_in(path):
    with ZipFile(path) as backup:
        tables = [name for name in backup.namelist() if name.startswith("database/")]
        return {name: list(map(json.loads, backup.read(name).splitlines())) for name in tables}


def logged(server, process):
    lines = (server.data / f"logs/{process}.log").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_a_fleet_at_work_is_restored_elsewhere_and_carries_on(tmp_path, source, model):
    backup, stuck = tmp_path / "fleet.zip", Pause(say("Never said."))
    words = model.script(run("echo 1 > one; ln -s /etc/shadow link"), say("A lighthouse."))
    with Server(tmp_path / "old", **model.settings, **JSON_LOGS) as old:
        repo = old.enable(source, token="the-repos-token")
        busy = old.start_card(repo, model.script(run("echo 2 > unsaved"), stuck))
        done = old.settled(old.start_card(repo, words))
        forge = old.call("POST", "/api/cards", mode="forge", prompt="An app")["card"]
        deleted = old.call("POST", "/api/cards", repo=repo, prompt="Gone")["card"]["id"]
        old.submit(f"/app/cards/{deleted}/delete")
        stuck.wait()

        assert "new key" in succeeds(old, "rotate-key")
        assert "workspaces: 2" in succeeds(old, "backup", backup)

        assert backup.stat().st_mode & 0o077 == 0
        assert "is not overwritten" in refusal(old, "backup", backup)
        assert "is not empty" in refusal(old, "restore", backup)
        assert old.card(busy)["run"]["status"] == "running"
        started = {"session_id": done["run"]["sessionId"], "task": "sessions.tasks.sync_sessions"}
        task = next(each for each in logged(old, "worker") if started.items() <= each.items())
        assert task["request_id"] in [each.get("request_id") for each in logged(old, "web")]
        assert [logged(old, name)[0]["process"] for name in ("beat", "host")] == ["beat", "host"]
    old.data.rename(tmp_path / "out of reach")

    new = Server(tmp_path / "new", **model.settings)
    content = bytearray(backup.read_bytes())
    content[len(content) // 2 :: 97] = bytes(len(content[len(content) // 2 :: 97]))
    (tmp_path / "damaged.zip").write_bytes(content)
    assert "damaged" in refusal(new, "restore", tmp_path / "damaged.zip")
    assert list(new.data.iterdir()) == []
    assert "no key" not in succeeds(new, "restore", backup)

    new.api, new.port = old.api, old.port  # Even a sign-in lasts.
    with new:
        assert new.card(done["id"]) == done
        assert done["run"]["sessionId"] in new.api.get("/app/search?q=a+lighthouse").text
        assert "A lighthouse." in new.transcript(done["run"]["sessionId"])
        later = model.script(run("cat one > copy"), say("I remember."))
        new.act(done["id"], "follow_up", message=later)

        cut_short = new.settled(busy)
        assert ("cut short" in cut_short["run"]["error"], paths(cut_short)) == (True, ["unsaved"])
        assert paths(new.settled(done["id"])) == ["copy", "link", "one"]
        assert words in str(model.requests_about(later))
        new.act(done["id"], "approve")
        assert git(source, "show", f"{done['run']['branch']}:copy") == "1"

        [app] = new.data.glob("apps/*.git")
        assert git(app, "log", "--format=%s") == "Begin"
        form = new.api.get(f"/admin/admin_policy/repo/{new.repo_id(forge['repo'])}/change/")
        assert str(app) in form.text
        newest = new.call("POST", "/api/cards", repo=repo, prompt="New")["card"]["id"]
        assert newest > deleted


@pytest.fixture
def elsewhere():
    with nullcontext() if chosen_stack() else Stack() as stack:
        yield new_deployment(chosen_stack() or stack.addresses)


def test_a_move_to_postgresql_keeps_every_row_and_a_live_shell(tmp_path, source, elsewhere):
    with Server(tmp_path, DATABASE_URL="") as server:
        repo = server.enable(source)
        ended = server.ended(server.open_session(repo, command="echo A lighthouse"))["id"]
        card = server.call("POST", "/api/cards", repo=repo, prompt="Odd")["card"]["id"]
        with server.shell(repo) as shell:
            shell.run("export KEPT=in-memory")
        server.environment |= elsewhere
        assert "Stop the server first" in refusal(server, "move")
        server.interrupt()
        with closing(sqlite3.connect(server.data / "crabfleet.sqlite3")) as database, database:
            database.execute("UPDATE cards_card SET title = ?, prompt = ?", ["t" * 999, "a\0b"])
        server.environment |= dict.fromkeys(["DATABASE_URL", "CRABFLEET_STORAGE_URL"], "")
        succeeds(server, "backup", tmp_path / "before.zip")
        server.environment |= elsewhere

        news = succeeds(server, "move")

        assert "cards.Card.title of row 1 was cut down" in news
        succeeds(server, "backup", tmp_path / "after.zip")
        before, after = rows_in(tmp_path / "before.zip"), rows_in(tmp_path / "after.zip")
        changed = [name for name in before if before[name] != after[name]]
        assert changed == ["database/cards.card.jsonl"]

        server.start()
        assert server.card(card)["prompt"] == "a\ufffdb"
        assert ended in server.api.get("/app/search?q=a+lighthouse").text
        assert "A lighthouse" in server.transcript(ended)
        with server.terminal(shell.session) as again:
            again.subscribe()
            assert "in-memory" in again.run("echo $KEPT")[0]
        assert server.call("POST", "/api/cards", repo=repo, prompt="New")["card"]["id"] > card
        until(lambda: httpx.get(f"{server.url}/readyz", trust_env=False).is_success, server.logs)


def test_a_backup_of_an_earlier_version_is_restored_and_then_migrated(tmp_path):
    old, new = (Server(tmp_path / name, DATABASE_URL="") for name in ("old", "new"))

    def manage(server, *words):
        variables = server.environment | {"CRABFLEET_DATA_DIR": str(server.data)}
        subprocess.run([sys.executable, MANAGE, *words], env=variables, check=True)
        return closing(sqlite3.connect(server.data / "crabfleet.sqlite3"))

    with manage(old, "migrate", "admin_policy", "0001") as database, database:
        database.execute(
            "INSERT INTO admin_policy_repo (name, clone_url, sealed_token, default_branch, "
            "enabled, created_at) VALUES ('a/b', '/b', 'lost', '', 1, '2020-01-01 00:00:00.123456')"
        )
    succeeds(old, "backup", tmp_path / "old.zip")

    assert "no key here opens: 1" in succeeds(new, "restore", tmp_path / "old.zip")

    with manage(new, "migrate", "admin_policy") as database:
        rows = database.execute(
            "SELECT name, hosts, CAST(created_at AS text) FROM admin_policy_repo"
        )
        assert list(rows) == [("a/b", "", "2020-01-01 00:00:00.123456")]
