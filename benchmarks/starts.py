"""From "New crabbox" to a prompt, beside `git worktree add`; from an agent's exit to its review."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.clients import CrabfleetClient
from benchmarks.targets import judge, judge_ratio
from benchmarks.terminal import sample_text
from tests.support.repos import git, make_repo
from tests.support.server import Server
from tests.support.waiting import until

FILES_PER_FOLDER = 12
EDITOR = "cat > /dev/null; echo more >> README.md; echo new > new.txt; date +%s.%N"


def make_large_repo(path, count, seed):
    """Source-like files of about 2 KB, packed as a clone's would be."""
    chance, text = random.Random(seed), sample_text(seed)
    files = {"README.md": "# Large\n"}
    for number in range(count - 1):
        folder, start = number // FILES_PER_FOLDER, chance.randrange(len(text))
        content = text[start : start + int(chance.expovariate(1 / 2000))]
        files[f"src/{folder // 60}/{folder}/{number}.txt"] = f"{number}\n{content}"
    make_repo(path, {})
    stream = "".join(
        f"M 100644 inline {name}\ndata {len(content)}\n{content}\n"
        for name, content in files.items()
    )
    head = "commit refs/heads/main\ncommitter Bench <bench@example.test> 1 +0000\ndata 0\n"
    command = ["git", "-C", path, "fast-import", "--quiet"]
    subprocess.run(command, input=(head + stream).encode(), check=True)
    return path


def worktree(folder, target):
    began = time.perf_counter()
    git(folder, "worktree", "add", "--quiet", "-b", target.name, str(target))
    return time.perf_counter() - began


def crabbox(server, repo):
    """Until a typed command has answered."""
    began = time.perf_counter()
    key = server.open_session(repo, command="bash")
    client = CrabfleetClient(server, key)
    client.read_until(b"$")
    client.type(b"cat README.md\r")
    client.read_until(b"# Large")
    elapsed = time.perf_counter() - began
    client.close()
    server.act_on_session(key, "stop")
    server.ended(key)
    return elapsed


def review(server, repo):
    key = server.start_card(repo, "Edit", agent="editor")
    card = server.in_lane(key, "Human Review")
    seen_at = time.time()
    assert card["changes"]["totals"]["files"] == 2, card
    return seen_at - float(card["run"]["summary"])


def settle(server):
    """Each side starts with a prepared checkout waiting, and nothing left to write to disk."""
    until(lambda: any(server.data.glob("prepared/*.ready")), server.logs, seconds=300)
    os.sync()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000, help="at least 2,000")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        folder = make_large_repo(Path(scratch, "large"), options.files, options.seed)
        large, small = server.enable(folder), server.enable(make_repo(Path(scratch, "small")))
        profile = {"interactive_command": "true", "unattended_command": EDITOR}
        server.submit("/admin/fleet_sessions/agentprofile/add/", name="editor", **profile)
        print(f"The first crabbox, with its mirror: {crabbox(server, large):.2f} s")
        ours, theirs = [], []
        for number in range(options.rounds):
            settle(server)
            theirs.append(worktree(folder, Path(scratch, f"worktree-{number}")))
            settle(server)
            ours.append(crabbox(server, large))
        settle(server)
        in_small = statistics.median(review(server, small) for _ in range(options.rounds))
        in_large = review(server, large)
        work = f"New crabbox to a prompt, {options.files:,} files, s"
        judge_ratio(
            work, *map(statistics.median, (ours, theirs)), "at most", 0.5, "`git worktree add`"
        )
        judge("Agent exit to Human Review, 2 files", in_small, "under", 1, " s")
        judge(f"Agent exit to Human Review, {options.files:,} files", in_large, "under", 1, " s")


if __name__ == "__main__":
    main()
