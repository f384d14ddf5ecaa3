"""What recording costs: one keeper's terminal under a flood, with its recorder and without."""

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


async def speed(sample, *, recording):
    """In MB/s. There is no viewer, so nothing else hides the recorder's share."""
    files = SessionFiles(DataDir(sample.parent), "IS-101")
    files.root.mkdir(exist_ok=True)
    hub, (master, terminal) = Hub(files, elapsed=0), os.openpty()
    if not recording:
        hub.recorder.note_output = lambda output: None
    hub.connect(Pty(master, hub.screen.feed, hub.pass_on))
    began = time.perf_counter()
    await asyncio.to_thread(subprocess.run, ["cat", *[sample] * SAMPLE_REPEATS], stdout=terminal)
    hub.disconnect()
    hub.recorder.close()
    os.close(terminal)
    return sample.stat().st_size * SAMPLE_REPEATS / 1e6 / (time.perf_counter() - began)


def measure(seed):
    with tempfile.TemporaryDirectory() as folder:
        (sample := Path(folder, "sample.txt")).write_text(sample_text(seed))
        rounds = [
            [asyncio.run(speed(sample, recording=each)) for each in (True, False)]
            for _ in range(ROUNDS)
        ]
    recorded, bare = map(statistics.median, zip(*rounds, strict=True))
    print(f"  bulk output: {recorded:.1f} MB/s recorded, {bare:.1f} not ({recorded / bare:.3f})")
