"""Cards run while things break at random. Then everything is accounted for."""

import os
import random
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.model import run
from tests.support.repos import git
from tests.support.waiting import until

PATIENCE = 600


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    mount("-t", "tmpfs", "-o", "size=4g", "tmpfs", folder)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def killed(server, name):
    server.child(name).kill()
    yield


@contextmanager
def full_disk(server):
    """It is shrunk first, since a tmpfs is filled with memory."""
    used = psutil.disk_usage(str(server.data)).used
    filler = server.data / "filler"
    mount("-o", f"remount,size={used + 64 * 1024 * 1024}", server.data)
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(1024 * 1024))
    yield
    filler.unlink()
    mount("-o", "remount,size=4g", server.data)


class Drill:
    def __init__(self, servers, hosts, hub, model, faults):
        self.seed = int(os.environ.get("DRILL_SEED", "1"))
        self.count = int(os.environ.get("DRILL_CARDS", "12"))
        self.random = random.Random(self.seed)
        self.servers, self.hosts, self.hub, self.model = servers, hosts, hub, model
        self.faults = faults
        self.prompts, self.struck, self.continued = {}, Counter(), 0

    def call(self, method, path, **body):
        """As a client behind a load balancer would: any server, until one acknowledges."""

        def attempt():
            with suppress(httpx.TransportError):
                server = random.choice(self.servers)
                response = server.api.request(method, path, json=body or None)
                assert not response.is_client_error, response.text
                return response.is_success and response.json()

        return until(attempt, f"{method} {path}", PATIENCE)

    def card(self, key):
        return self.call("GET", f"/api/cards/{key}")["card"]

    def rows(self, query):
        return self.servers[0].in_database(query)

    def run(self):
        self.call("PUT", "/api/admin/policy", cap=4)
        rounds = max(1, self.count // 30)
        names = [name for _ in range(rounds) for name in self.faults]
        self.random.shuffle(names)
        for step, name in enumerate(names, 1):
            while len(self.prompts) < self.count * step / len(names):
                self.start_card()
            time.sleep(self.random.uniform(0, 3))  # So that it lands anywhere in a card's life.
            self.struck[name] += 1
            with self.faults[name](self.random):
                time.sleep(self.random.uniform(1, 5))
        for key in self.prompts:
            until(lambda key=key: self.is_done(key), lambda key=key: self.card(key), PATIENCE)
        print(f"\nseed {self.seed}: {self.count} cards, {self.continued} continued, {self.struck}")

    def start_card(self):
        number = len(self.prompts)
        prompt = self.model.script(run(f"sleep 1; echo {number} > card-{number}"))
        fields = {"repo": self.hub.name, "prompt": prompt, "policy": "merge_when_green"}
        key = self.call("POST", "/api/cards", title=f"card-{number}", **fields)["card"]["id"]
        self.prompts[key] = prompt
        self.call("POST", f"/api/cards/{key}/actions", action="start")

    def is_done(self, key):
        """A run may fail on a full disk. It must say so, and go on when its owner asks."""
        time.sleep(0.3)
        card = self.card(key)
        gave_up = card["run"]["error"] or card["run"]["outcome"] == "no_change"
        if card["lane"] == "Human Review" and gave_up:
            self.go_on(card)
        return card["lane"] == "Done"

    def go_on(self, card):
        print(f"{card['id']}: {card['run']['error'] or card['logs'][-3:]}")
        self.continued += 1
        assert self.continued <= self.count, "runs keep failing"
        path, message = f"/api/cards/{card['id']}/actions", self.prompts[card["id"]]
        self.call("POST", path, action="follow_up", message=message)

    def check_that_each_card_ended_once(self):
        for key in self.prompts:
            logs = self.card(key)["logs"]
            for news in ("opened pull request", "was merged"):
                assert sum(news in line for line in logs) == 1, logs
        ends = self.rows(
            "SELECT target FROM admin_policy_auditevent WHERE action = 'session.ended'"
        )
        sessions = self.rows("SELECT id + 100 FROM fleet_sessions_session")
        assert sorted(ends) == sorted((f"IS-{number}",) for (number,) in sessions)
        assert self.rows("SELECT id FROM cards_run WHERE ended_at IS NULL") == []

    def check_that_nothing_is_lost_or_doubled(self):
        names = [f"card-{number}" for number in range(self.count)]
        assert sorted(pull.title for pull in self.hub.pulls.values()) == sorted(names)
        assert all(pull.merged for pull in self.hub.pulls.values())
        assert set(names) <= set(git(self.hub.path, "ls-tree", "--name-only", "main").split())
        assert git(self.hub.path, "rev-list", "--count", "main") == str(self.count + 1)
        saved = [path for host in self.hosts for path in host.data.glob("workspaces/*/saved.git")]
        commits = {commit for path in saved for commit in git(path, "rev-list", "--all").split()}
        told = self.rows("SELECT head_commit FROM fleet_sessions_savedwork WHERE file_count > 0")
        assert {commit for (commit,) in told} <= commits

    def check_that_every_archive_is_final(self):
        final = "SELECT session_id FROM fleet_sessions_archive WHERE is_final"
        unfinished = f"SELECT id FROM fleet_sessions_session WHERE id NOT IN ({final})"
        until(lambda: not self.rows(unfinished), "the archives", PATIENCE)
        stored = self.servers[0].stored("sessions")
        for number, status in self.rows("SELECT id + 100, status FROM fleet_sessions_session"):
            assert f'"status": "{status}"'.encode() in stored[f"IS-{number}/summary.json"]

    def check_that_nothing_is_left_over(self):
        def left(pattern):
            return [path for host in self.hosts for path in host.data.glob(pattern)]

        def sandboxed():
            roots = tuple(str(host.data) for host in self.hosts)
            return [
                each.info
                for each in psutil.process_iter(["cmdline"])
                if any(word.startswith(roots) for word in each.info["cmdline"] or [])
                and (
                    "bwrap" in each.info["cmdline"][0]
                    or "sessions.host.keeper" in each.info["cmdline"]
                )
            ]

        until(lambda: not left("sessions/*") and not sandboxed(), lambda: left("sessions/*/*"))
        self.rows("UPDATE fleet_sessions_session SET stopped_at = '2020-01-01 00:00:00'")
        self.servers[0].child("worker").kill()  # The next one applies retention at once.
        until(lambda: not left("workspaces/*/checkout"), lambda: left("workspaces/*/checkout"), 300)

    def check(self):
        self.check_that_each_card_ended_once()
        self.check_that_nothing_is_lost_or_doubled()
        self.check_that_every_archive_is_final()
        self.check_that_nothing_is_left_over()
