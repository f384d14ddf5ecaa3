"""The desktop sockets beside websockify: round trip, throughput and memory for each connection.

The ends are bare sockets that send ready-made frames, so that only what is between them counts.
"""

import argparse
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.clients import WebSocket
from benchmarks.peers import find_program
from tests.desktop.support.fleet import allow_range, publish, save_desktop
from tests.desktop.support.x11 import running
from tests.support.environment import clean_environment
from tests.support.programs import free_port
from tests.support.server import Server
from tests.support.waiting import until

BANNER = b"RFB 003.008\n"
ROUNDS, TRIPS, CONNECTIONS = 7, 1000, 100
MEGABYTES = {4096: 32, 256 * 1024: 256}  # Sent in writes of each size.


def masked(payload):
    """A client's frame."""
    size, key = len(payload), b"\x01\x02\x03\x04"
    if size < 126:
        header = struct.pack("!BB", 0x82, 0x80 | size)
    else:
        header = struct.pack("!BBH" if size < 65536 else "!BBQ", 0x82, 254 + (size > 65535), size)
    return header + key + bytes(byte ^ key[at % 4] for at, byte in enumerate(payload))


def websocket(port, path, headers):
    return WebSocket(port, path, headers).socket


class Pair(NamedTuple):
    viewer: socket.socket
    desktop: socket.socket
    wrap: Callable[[bytes], bytes]  # How the desktop frames what it sends.


@contextmanager
def greeted(viewer, desktop, wrap):
    with viewer, desktop:
        desktop.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        desktop.sendall(wrap(BANNER))
        assert viewer.recv(100).endswith(BANNER)
        yield Pair(viewer, desktop, wrap)


def round_trip_microseconds(pair):
    request, answer = masked(bytes(10)), pair.wrap(bytes(40))
    times = []
    for _ in range(TRIPS):
        began = time.perf_counter()
        pair.viewer.sendall(request)
        pair.desktop.recv(100)
        pair.desktop.sendall(answer)
        pair.viewer.recv(100)
        times.append(time.perf_counter() - began)
    return median(times) * 1e6


def megabytes_per_second(pair, size, total):
    """It ends when the viewer has the last bytes, however they were framed."""
    write, last = pair.wrap(os.urandom(size)), os.urandom(8)

    def send():
        for _ in range(total // size):
            pair.desktop.sendall(write)
        pair.desktop.sendall(pair.wrap(last))

    buffer, tail, began = bytearray(1 << 20), b"", time.perf_counter()
    threading.Thread(target=send).start()
    while last not in tail:
        count = pair.viewer.recv_into(buffer) or sys.exit("the stream was cut")
        tail = tail[-16:] + buffer[max(0, count - 32) : count]
    return total / (time.perf_counter() - began) / 1e6


def kilobytes_per_connection(process, connect):
    """Growth in proportional set size, which shares out what forked processes have in common."""

    def used():
        return sum(each.memory_full_info().pss for each in [process, *process.children(True)])

    with ExitStack() as stack:
        for number in range(CONNECTIONS + 5):
            if number == 5:  # By now whatever is loaded on first use has been.
                before = used()
            megabytes_per_second(stack.enter_context(connect(number)), 4096, 64 * 1024)
        return (used() - before) / CONNECTIONS / 1000


@contextmanager
def websockify(target):
    port = free_port()
    command = [
        find_program("websockify"),
        f"127.0.0.1:{port}",
        "{}:{}".format(*target.getsockname()),
    ]
    with running(command, env=clean_environment(), stdin=subprocess.DEVNULL) as child:
        process = psutil.Process(child.pid)
        until(lambda: any(each.status == "LISTEN" for each in process.net_connections()))
        yield process, lambda _: greeted(websocket(port, "/", {}), target.accept()[0], bytes)


@contextmanager
def crabfleet(target=None):
    """A saved desktop if there is a target, or else the relay. Each has a fresh server."""
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        cookie = {"Cookie": server.api.headers["Cookie"]}
        if target:
            allow_range(server, "127.0.0.1")
            saved = save_desktop(server, address="{}:{}".format(*target.getsockname()))
        else:
            tokens = [publish(server, f"d{number}") for number in range(CONNECTIONS + 5)]

        def connect(number):
            if target:
                viewer = websocket(server.port, f"/api/saved-desktops/{saved}/ws", cookie)
                return greeted(viewer, target.accept()[0], bytes)
            relay = f"/api/desktop-hosts/d{number}/relay"
            host = websocket(server.port, f"{relay}/host", tokens[number])
            return greeted(websocket(server.port, f"{relay}/viewer", cookie), host, masked)

        yield server.child("web"), connect


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ExitStack() as stack:
        target = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        contenders = {
            "websockify": stack.enter_context(websockify(target)),
            "Crabfleet, saved desktop": stack.enter_context(crabfleet(target)),
            "Crabfleet, relay": stack.enter_context(crabfleet()),
        }
        memory = {name: kilobytes_per_connection(*each) for name, each in contenders.items()}
        rounds = {name: [] for name in contenders}
        for number in range(ROUNDS):  # In turns, so that other load falls on all alike.
            for name, (_, connect) in contenders.items():
                with connect(number) as pair:
                    delay = round_trip_microseconds(pair)
                    rates = [megabytes_per_second(pair, s, mb << 20) for s, mb in MEGABYTES.items()]
                rounds[name].append([delay, *rates])
    print("| | Round trip, µs | MB/s, 4 KiB writes | MB/s, 256 KiB writes | kB per connection |")
    for name, results in rounds.items():
        figures = [*map(median, zip(*results, strict=True)), memory[name]]
        print(f"| {name} | {' | '.join(f'{figure:,.0f}' for figure in figures)} |")


if __name__ == "__main__":
    main()
