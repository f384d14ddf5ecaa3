"""From `crabfleet up` to its first answer, on a second start, and its CPU with nothing to do."""

import argparse
import statistics
import tempfile
import time

from benchmarks import usage
from benchmarks.targets import judge
from tests.support.server import Server

SETTLING_SECONDS = 5


def restart(server):
    server.command("down")
    server.process.wait()
    began = time.perf_counter()
    server.start().call("GET", "/api/state")
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=20, help="of idling")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
        ready = statistics.median(restart(server) for _ in range(options.rounds))
        time.sleep(SETTLING_SECONDS)
        idle = usage.cpu_percent(usage.own_processes(server), lambda: time.sleep(options.seconds))
    print(f"Idle: {usage.by_role(idle, '%')}")
    judge("`crabfleet up` to ready, second start", ready, "under", 4, " s")
    judge("Idle CPU, of one core", idle.total(), "under", 2, "%")


if __name__ == "__main__":
    main()
