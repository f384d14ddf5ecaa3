"""Echo in one session while another floods its viewer and a board keeps changing."""

import argparse
import itertools
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.clients import CrabfleetClient
from benchmarks.peers import SHELL, Crabfleet
from benchmarks.routes import in_django
from benchmarks.targets import judge
from benchmarks.terminal import ECHO, ECHO_TAIL, echo, sample_text
from tests.support.repos import make_repo
from tests.support.server import Server

CARDS, CHANGE_SECONDS = 1000, 0.1


def flood(server, repo, is_busy):
    client = CrabfleetClient(server, server.open_session(repo, command=SHELL))
    client.read_until(b"$")
    client.type(b"while :; do cat sample.txt; done\r")
    client.read_until(b"@", seconds=0.5)
    is_busy.set()
    client.read_until(b"@")


def change_the_board(server, repo, is_busy):
    """Each new card has the page fetched again, as an open board would."""
    server.sign_in("/api/login/token", token=server.token)  # A connection of its own.
    for number in itertools.count():
        server.call("POST", "/api/cards", repo=repo, prompt=f"Task {number}")
        server.api.get("/app").raise_for_status()
        is_busy.set()
        time.sleep(CHANGE_SECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        files = {"sample.txt": sample_text(options.seed)}
        repo = server.enable(make_repo(Path(scratch, "sample"), files))
        in_django(server, "benchmarks.history:fill", count=CARDS, seed=options.seed)
        forks, loads = multiprocessing.get_context("fork"), []
        for load in (flood, change_the_board):
            is_busy = forks.Event()
            loads.append(forks.Process(target=load, args=(server, repo, is_busy), daemon=True))
            loads[-1].start()
            assert is_busy.wait(60), f"{load.__name__} did not start"
        rounds = []
        for _ in range(options.rounds):
            with Crabfleet(server, repo).shell() as client:
                rounds.append(echo(None, client))
        for load in loads:
            assert load.is_alive(), "a load ended early"
            load.terminate()
    p50, p99 = (statistics.median(each[row] for each in rounds) / 1e3 for row in (ECHO, ECHO_TAIL))
    judge("Echo beside a flood and a busy board, p99", p99, "under", 10, " ms", f" (p50 {p50:.2f})")


if __name__ == "__main__":
    main()
