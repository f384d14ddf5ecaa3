"""What each kind of work costs a fleet's shared database, and how much of it fits in a second.

It starts PostgreSQL, Redis and a server, and speaks for hosts whose sandboxes do not exist.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from sessions.wire.job import Outcome, Status
from sessions.wire.reports import Report, Result, Spending
from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.stack import Stack

# Writes to the file how long each transaction keeps every other one waiting.
TIME_TURNS = """
import sys, time
if "crabfleet.webserver" in sys.orig_argv:
    from crabfleet.postgresql.base import DatabaseWrapper as Database
    log = open({log!r}, "a", buffering=1)
    def begin(self, *arguments, begin=Database.set_autocommit, **options):
        begin(self, *arguments, **options)
        self.began = time.perf_counter()
    def commit(self, commit=Database.commit):
        commit(self)
        print(time.perf_counter() - self.began, file=log)
    Database.set_autocommit, Database.commit = begin, commit
"""


def cpu_seconds(*families):
    total = 0
    for process in [each for head in families for each in (head, *head.children())]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100)
    count = parser.parse_args().sessions
    with tempfile.TemporaryDirectory() as scratch, Stack() as stack:
        folder, turns = Path(scratch), Path(scratch, "turns")
        (folder / "sitecustomize.py").write_text(TIME_TURNS.format(log=str(turns)))
        with Server(folder, PYTHONPATH=scratch, **stack.new_deployment()) as server:
            host = server.child("host")
            host.suspend()
            server.child("beat").suspend()
            try:
                measure(server, stack, server.enable(make_repo(folder / "demo")), count, turns)
            finally:
                host.kill()
                server.child("beat").kill()


def measure(server, stack, repo, count, turns):
    token = (server.data / "secrets/host-token").read_text()
    internal = httpx.Client(
        base_url=f"{server.url}/internal/sessions/",
        headers={"Authorization": f"Bearer {token}"},
        trust_env=False,
    )
    keys = []

    def report(key, **news):
        body = Report(session_id=key, **news).model_dump_json()
        internal.post(key, content=body).raise_for_status()

    def open_one(_):
        keys.append(key := server.open_session(repo, command="bash"))
        internal.get(key).raise_for_status()
        report(key, status=Status("interactive"))

    def reply(number):
        tokens = {"input_tokens": 9000, "cached_tokens": 0, "output_tokens": 300}
        spent = Spending(id=f"{number:032}", time=time.time(), model="gpt-5", **tokens)
        report(keys[number], status=Status("interactive", last_line="x"), spending=[spent])
        internal.get(keys[number]).raise_for_status()

    def pulses(number):
        pulse = {"activity": "idle", "memory_mb": 1, "processes": 1, "disk_mb": 1}
        news = dict.fromkeys(keys[:100], pulse | {"last_line": str(number)})
        assert internal.post("../pulses", json=news).json() == {"report": []}

    kinds = {
        "A session's start": open_one,
        "100 new last lines": pulses,
        "A model's reply": reply,
        "A session's end": lambda n: report(keys[n], result=Result(outcome=Outcome("finished"))),
    }
    print(f"{'In ms, each':<20}{'web CPU':>10}{'PostgreSQL CPU':>16}{'its turn':>10}")
    for name, work in kinds.items():
        web, database = [server.child("web")], [stack.processes["postgresql"]]
        before = cpu_seconds(*web), cpu_seconds(*database), len(turns.read_text().split())
        for number in range(count):
            work(number)
        held = sum(map(float, turns.read_text().split()[before[2] :]))
        costs = cpu_seconds(*web) - before[0], cpu_seconds(*database) - before[1], held
        print("{:<20}{:>10.1f}{:>16.1f}{:>10.1f}".format(name, *(c / count * 1000 for c in costs)))


if __name__ == "__main__":
    main()
