"""`crabfleet share` beside x11vnc on one 1080p Xvfb."""

import argparse
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from benchmarks.desktop_content import HEIGHT, WIDTH
from relays.rfb.protocol import Encoding
from tests.desktop.support.client import JPEG, Client, psnr
from tests.desktop.support.shares import program
from tests.desktop.support.x11 import Xvfb, running
from tests.support.waiting import until

COMPRESSION_LEVEL_2 = -254
BROWSER = [Encoding.H264, Encoding.QUALITY_CONTROL, Encoding.POINTER_POSITION]
WARM_UP_SECONDS = 0.5
SETTLING_SECONDS = 2  # x11vnc is slow just after a viewer connects.
QUIET_SECONDS = 2
BEFORE_REFINEMENT_SECONDS = 0.25


@contextmanager
def x11vnc(screen, flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["x11vnc", "-rfbport", port, "-localhost", "-noipv6", "-nolookup", "-nopw"]
    with running([*command, "-nocursor", *flags], env=screen.environment) as process:
        until(psutil.Process(process.pid).net_connections, "x11vnc")
        with Client(port, None, [*JPEG, COMPRESSION_LEVEL_2]) as client:
            yield psutil.Process(process.pid), client


@contextmanager
def crabfleet(screen, extras):
    with (
        program(screen.environment) as share,
        Client(share.port, share.password, [*JPEG, COMPRESSION_LEVEL_2, *extras]) as client,
    ):
        yield psutil.Process(share.process.pid), client


SERVERS = {
    "x11vnc": partial(x11vnc, flags=[]),
    "x11vnc, tuned": partial(x11vnc, flags=["-wait", "1", "-defer", "1", "-nonap"]),
    "Crabfleet": partial(crabfleet, extras=[*BROWSER, Encoding.H264_FULL_CHROMA]),
    "Crabfleet, 4:2:0": partial(crabfleet, extras=BROWSER),
    "Crabfleet, no video": partial(crabfleet, extras=[]),
}


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def measure(screen, name, player, rate, seconds):
    """One request is outstanding at a time, and decoding waits until the clock has stopped."""
    with SERVERS[name](screen) as (server, client):
        client.update()
        time.sleep(SETTLING_SECONDS)
        client.postponed = []
        os.kill(player, signal.SIGUSR1)
        began, marks = time.monotonic(), []
        client.socket.settimeout(QUIET_SECONDS)
        with suppress(TimeoutError):
            while True:
                client.update()
                moment = time.monotonic() - began
                marks.append((moment, client.received, cpu_seconds(server), len(client.postponed)))

    # Crabfleet sends a still picture again exactly. That would flatter its PSNR.
    end = seconds + (BEFORE_REFINEMENT_SECONDS if name.startswith("Crabfleet") else 99)
    for rect, decode in client.postponed[: max(mark[3] for mark in marks if mark[0] < end)]:
        client.draw(rect, decode)
    timed = [mark for mark in marks if WARM_UP_SECONDS < mark[0] < seconds]
    span, size, cpu, _ = (last - first for first, last in zip(timed[0], timed[-1], strict=True))
    frames = min((len(timed) - 1) / span, rate)  # More updates than that are parts of frames.
    print(
        f"  {name:<20} {frames:5.1f} frames/s {size * 8 / span / 1e6:7.2f} Mbit/s"
        f"   PSNR {psnr(client.picture, screen.picture()):4.1f} dB   CPU {cpu / span:4.0%}"
    )


def scene(rate, seconds, film):
    print(f"{'Video' if film else 'Scrolling text'}, {rate} a second")
    with Xvfb(WIDTH, HEIGHT) as screen, tempfile.NamedTemporaryFile("r") as pid:
        command = [sys.executable, "-m", "benchmarks.desktop_content", pid.name, rate, seconds]
        terminal = ["xterm", "-fa", "monospace", "-fs", "11", "-geometry", "213x56+0+0", "-rv"]
        screen.start(*([*command, film] if film else [*terminal, "-e", *command]))
        player = int(until(pid.read, "the content"))
        for name in SERVERS:
            measure(screen, name, player, rate, seconds)


def idle(seconds):
    print("Idle, with a viewer waiting")
    with Xvfb(WIDTH, HEIGHT) as screen:
        for name in list(SERVERS)[:3]:
            with SERVERS[name](screen) as (server, client):
                client.update()
                client.send(">B?4H", 3, True, 0, 0, WIDTH, HEIGHT)
                time.sleep(SETTLING_SECONDS)
                before = cpu_seconds(server)
                time.sleep(seconds)
                print(f"  {name:<20} CPU {(cpu_seconds(server) - before) / seconds:5.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("film", type=Path, help="any video file; its first 40 frames are played")
    parser.add_argument("--seconds", type=float, default=3, help="for each measurement")
    parser.add_argument("--only", choices=["text", "video30", "video60", "idle"])
    options = parser.parse_args()
    scenes = {
        "text": partial(scene, 30, options.seconds, None),
        "video30": partial(scene, 30, options.seconds, options.film),
        "video60": partial(scene, 60, options.seconds, options.film),
        "idle": partial(idle, options.seconds),
    }
    for name in [options.only] if options.only else scenes:
        scenes[name]()


if __name__ == "__main__":
    main()
