"""Many live shells with a viewer each: memory, CPU at rest, and echo while all are typed in."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from benchmarks import usage
from benchmarks.clients import CrabfleetClient
from benchmarks.peers import SHELL
from benchmarks.targets import judge, percentile
from tests.support.repos import make_repo
from tests.support.server import Server

AT_ONCE = 10
SETTLING_SECONDS, REST_SECONDS = 35, 60  # A minute holds one reconciliation.
KEY_SECONDS, PING_SECONDS = 0.01, 5
SAMPLES = 10
# Fills the scrollback, so that each session holds as much as it ever will.
OPENING = b"seq 20000; echo REA''DY; cat >/dev/null\r"


def gather(server, repo, count):
    clients = []
    while len(clients) < count:
        batch = range(min(AT_ONCE, count - len(clients)))
        for key in [server.open_session(repo, command=SHELL) for _ in batch]:
            client = CrabfleetClient(server, key)
            client.read_until(b"$")
            client.type(OPENING)
            client.read_until(b"READY")
            clients.append(client)
            answer_pings(clients)
    return clients


def rest(clients, seconds):
    for _ in range(seconds // PING_SECONDS):
        time.sleep(PING_SECONDS)
        answer_pings(clients)


def answer_pings(clients):
    for client in clients:
        client.websocket.answer_pings()


def type_everywhere(clients, seconds):
    """Echo times in ms. Every session gets its turn, in a new order each time round."""
    times, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        for client in random.sample(clients, len(clients)):
            time.sleep(KEY_SECONDS)
            times.append(client.echo(b"\r" if random.random() < 0.02 else b"%") * 1e3)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    count = options.sessions
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        began = time.perf_counter()
        clients = gather(server, server.enable(make_repo(Path(scratch, "shop"))), count)
        print(f"{count} sessions were at their prompts after {time.perf_counter() - began:.0f} s")
        rest(clients, SETTLING_SECONDS)
        roles = usage.own_processes(server)
        at_rest = usage.cpu_percent(roles, lambda: rest(clients, REST_SECONDS))
        print(f"CPU at rest: {at_rest.total():.1f}% of one core ({usage.by_role(at_rest, '%')})")
        times, memory = [], []
        for _ in range(SAMPLES):
            times += (echoes := type_everywhere(clients, options.minutes * 60 / SAMPLES))
            memory.append(usage.memory_mb(roles))
            p50, p99, total = percentile(echoes, 50), percentile(echoes, 99), memory[-1].total()
            print(f"Echo p50 {p50:.2f} ms, p99 {p99:.2f} ms; PSS {total:,.0f} MB", flush=True)
    totals = [sample.total() for sample in memory]
    print(f"PSS at the end: {usage.by_role(memory[-1], ' MB')}")
    print(f"Echo of {len(times):,} keys: p50 {percentile(times, 50):.2f} ms")
    judge(f"Echo among {count} sessions, p99", percentile(times, 99), "under", 20, " ms")
    judge("PSS for each, with its share of the server's", max(totals) / count, "under", 35, " MB")
    growth = 100 * (totals[-1] / totals[0] - 1)
    judge(f"Growth of memory over {options.minutes:g} minutes", growth, "under", 2, "%")


if __name__ == "__main__":
    main()
