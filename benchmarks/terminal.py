"""Crabfleet's terminal beside ttyd and ttyd + tmux, taking turns in one run."""

import argparse
import math
import random
import statistics
import string
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.clients import CrabfleetClient
from benchmarks.peers import Crabfleet, Ttyd
from benchmarks.targets import judge, judge_ratio, percentile, rounded
from tests.support.repos import make_repo
from tests.support.server import Server

PROMPT = b"READY>"
KEYSTROKES = 500
SAMPLE_BYTES = 8_000_000
SAMPLE_REPEATS = 8
SLOW_VIEWER = 2_000_000
STALL_SECONDS = 6
PRINTED_BEFORE_ATTACH = 100e6
ECHO, ECHO_TAIL, BULK = "Echo p50, µs", "Echo p99, µs", "Bulk output, MB/s"
INTERRUPT, ATTACH = "Ctrl-C under flood, ms", "Attach after 100 MB, ms"


def sample_text(seed):
    """Lines like a build's log: words of varied length, a few of them coloured."""
    chance = random.Random(seed)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 11))) for _ in range(900)
    ]
    words += [f"\x1b[3{chance.randint(1, 6)}m{word}\x1b[0m" for word in words[:100]]
    lines = (
        " ".join(chance.choices(words, k=chance.randint(3, 14))) for _ in range(SAMPLE_BYTES // 65)
    )
    return "\n".join(lines) + "\n"


def echo(peer, client):
    """From a key to its echo, with a pause between keys as in fast typing."""
    client.type(b"cat >/dev/null\r")
    time.sleep(0.2)
    client.type(b"@")
    client.read_until(b"@")
    times = []
    for index in range(KEYSTROKES):
        time.sleep(0.004)
        times.append(client.echo(b"%#"[index % 2 :][:1]) * 1e6)
    return {ECHO: percentile(times, 50), ECHO_TAIL: percentile(times, 99)}


def bulk(peer, client):
    """The size of the text over the time until the prompt is back."""
    size = (peer.sample.stat().st_size * SAMPLE_REPEATS) / 1e6
    began = time.perf_counter()
    client.type(f"cat {' sample.txt' * SAMPLE_REPEATS}; echo FIN''ISHED\r".encode())
    client.read_until(b"FINISHED")
    return {BULK: size / (time.perf_counter() - began)}


def interrupt(peer, client):
    """From Ctrl-C to the prompt, under `yes`, for a viewer that reads 2 MB/s."""
    client.type(b"yes 'a line of about the length that a compiler would print'\r")
    client.read_until(b"never", SLOW_VIEWER, seconds=2)
    undrawn = len(client.receive())  # The worst moment: a piece has only just come.
    began = time.perf_counter()
    client.type(b"\x03")
    time.sleep(undrawn / SLOW_VIEWER)
    client.consumed(undrawn)
    client.read_until(PROMPT, SLOW_VIEWER)
    return {INTERRUPT: (time.perf_counter() - began) * 1e3}


def stall(peer, client):
    """The only viewer stops reading while a program writes 200 MB, or as much as it can."""

    def memory():
        return sum(process.memory_info().rss for process in peer.processes) / 1e6

    client.type(b"cat sample.txt; echo WA''RM\r")  # So that the scrollback is already full.
    client.read_until(b"WARM")
    before = peak = memory()
    flood = f"for i in $(seq 25); do cat sample.txt; echo $i >/tmp/{peer.counter}; done"
    script = f"timeout --foreground {STALL_SECONDS} bash -c '{flood}'"
    client.type(f"echo 0 >/tmp/{peer.counter}; {script}; n=$(cat /tmp/{peer.counter})\r".encode())
    for _ in range(10 * STALL_SECONDS + 5):
        time.sleep(0.1)
        peak = max(peak, memory())
    client.type(f'rm /tmp/{peer.counter}; echo "WRO""TE=$n=" "EN""D"\r'.encode())
    screen = b""
    while b"END" not in screen:
        output = client.receive()
        client.consumed(len(output))
        screen = screen[-4096:] + output
    repeats = int(screen.rpartition(b"WROTE=")[2].partition(b"=")[0] or 0)
    return {
        "Stalled viewer: added memory, MB": peak - before,
        f"Stalled viewer: MB written in {STALL_SECONDS} s": repeats
        * peer.sample.stat().st_size
        / 1e6,
    }


def attach(peer, client):
    """From connecting until the scrollback and the screen's last line have come."""
    if not isinstance(peer, Crabfleet):
        return {}  # ttyd starts a new shell for each viewer.
    repeats = math.ceil(PRINTED_BEFORE_ATTACH / peer.sample.stat().st_size)
    client.type(f"cat {' sample.txt' * repeats}; echo FIN''ISHED\r".encode())
    client.read_until(b"FINISHED")
    began = time.perf_counter()
    second = CrabfleetClient(peer.server, client.session)
    second.read_until(b"FINISHED")
    elapsed = time.perf_counter() - began
    second.close()
    return {ATTACH: elapsed * 1e3}


MEASURES = {measure.__name__: measure for measure in (echo, bulk, interrupt, attach, stall)}
# Each target is a row, a bound on our ratio to a peer, and that peer.
TARGETS = [
    (ECHO, "at most", 1, "ttyd + tmux"),
    (ECHO, "at most", 2, "ttyd"),
    (BULK, "at least", 0.9, "ttyd"),
    (BULK, "at least", 1, "ttyd + tmux"),
    (INTERRUPT, "at most", 1 / 25, "ttyd"),
]


def report(results, names):
    medians = {
        row: {name: statistics.median(values) for name, values in by_peer.items()}
        for row, by_peer in results.items()
    }
    print(f"| Median | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")
    for row, values in medians.items():
        cells = (rounded(values[name]) if name in values else "" for name in names)
        print(f"| {row} | {' | '.join(cells)} |")
    print()
    for row, comparison, bound, peer in TARGETS:
        if row in medians:
            judge_ratio(row, medians[row]["Crabfleet"], medians[row][peer], comparison, bound, peer)
    if ATTACH in medians:
        judge("Attach after 100 MB", medians[ATTACH]["Crabfleet"], "under", 100, " ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1, help="for the sample text")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES)[:-1])
    options = parser.parse_args()
    results = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        folder = make_repo(Path(scratch, "sample"), {"sample.txt": sample_text(options.seed)})
        peers = [Ttyd(folder, tmux=False), Ttyd(folder, tmux=True)]
        peers.append(Crabfleet(server, server.enable(folder)))
        for _ in range(options.rounds):
            for name in options.only:
                for peer in peers:
                    peer.sample, peer.counter = folder / "sample.txt", f"{Path(scratch).name}.count"
                    with peer.shell() as client:
                        client.type(b"PS1=REA''DY'>'\r")
                        client.read_until(PROMPT)
                        for row, value in MEASURES[name](peer, client).items():
                            results[row][peer.name].append(value)
    report(results, [peer.name for peer in peers])


if __name__ == "__main__":
    main()
