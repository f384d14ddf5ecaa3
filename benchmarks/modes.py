"""The time from one agent's finish to the next one's start.

A council works under a cap of one, so that each turn waits for the one before. Its agent is a
script that prints when it began and ended.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.waiting import until

STOPWATCH = (
    "date +%s.%N; cat > /dev/null; touch by-$CRABFLEET_SESSION_ID; date +%s.%N; echo VOTE: NO"
)


def measure(files, rounds):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        contents = {f"src/{number // 50}/{number}.txt": f"{number}\n" for number in range(files)}
        repo = server.enable(make_repo(Path(folder, "shop"), contents))
        profile = {"interactive_command": "true", "unattended_command": STOPWATCH}
        server.submit("/admin/fleet_sessions/agentprofile/add/", name="stopwatch", **profile)
        server.call("PUT", "/api/admin/policy", cap=1)
        options = {"rounds": rounds}
        key = server.start_card(repo, "Work", mode="council", agent="stopwatch", options=options)
        until(lambda: "Decide" in server.api.get("/api/inbox").text or rest(), seconds=900)
        turns = [turn for turn in server.card(key)["modeState"]["turns"] if turn["agent"]]
    gaps = defaultdict(list)
    for before, after in pairwise(turns):
        gap = float(after["summary"].split()[0]) - float(before["summary"].split()[1])
        merged = (before["kind"], after["kind"]) == ("work", "vote")
        gaps["with a merge between" if merged else "agent to agent"].append(gap)
    print(f"{files:,} files, load average {os.getloadavg()[0]:.1f}")
    for name, times in gaps.items():
        figures = f"median {statistics.median(times):.2f} s   longest {max(times):.2f} s"
        print(f"  {name:<22} {len(times):>3} times   {figures}")


def rest():
    """Asking without a pause would take a core from what is being timed."""
    time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--files", type=int, nargs="+", default=[20, 5000])
    arguments = parser.parse_args()
    for count in arguments.files:
        measure(count, arguments.rounds)


if __name__ == "__main__":
    main()
