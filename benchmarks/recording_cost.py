"""What recording costs: the share of a flood's time that a keeper spends in its recorder.

Runs with it and without it cannot be compared, since a PTY's speed varies threefold between them.
"""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from admin_policy.datadir import DataDir
from benchmarks.terminal import SAMPLE_REPEATS, sample_text
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.pty import Pty
from sessions.host.paths import SessionFiles

ROUNDS = 9


def timed(method, spans):
    def call(*arguments):
        began = time.perf_counter()
        method(*arguments)
        spans.append(time.perf_counter() - began)

    return call


async def share(sample):
    """There is no viewer, so nothing else hides it."""
    files, spans = SessionFiles(DataDir(sample.parent), "IS-101"), []
    files.root.mkdir(exist_ok=True)
    hub, (master, terminal) = Hub(files, elapsed=0), os.openpty()
    for name in ("note_output", "_on_tick", "close"):
        setattr(hub.recorder, name, timed(getattr(hub.recorder, name), spans))
    hub.connect(Pty(master, hub.screen.feed, hub.pass_on))
    began = time.perf_counter()
    await asyncio.to_thread(subprocess.run, ["cat", *[sample] * SAMPLE_REPEATS], stdout=terminal)
    hub.disconnect()
    hub.recorder.close()
    os.close(terminal)
    return sum(spans) / (time.perf_counter() - began)


def measure(seed):
    with tempfile.TemporaryDirectory() as folder:
        (sample := Path(folder, "sample.txt")).write_text(sample_text(seed))
        shares = [asyncio.run(share(sample)) for _ in range(ROUNDS)]
    print(f"  the recorder takes {statistics.median(shares):.1%} of a flood's time")
