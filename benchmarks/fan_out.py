"""One session's output to many viewers, beside node-pty + ws."""

import argparse
import selectors
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.clients import CrabfleetClient, WebSocket
from benchmarks.peers import Crabfleet, NodePty
from benchmarks.targets import judge_ratio
from benchmarks.terminal import sample_text
from tests.support import terminal as protocol
from tests.support.repos import make_repo
from tests.support.server import Server

COMMAND, END = b"cat sample.txt sample.txt; echo FIN''ISHED\r", b"FINISHED"
BUFFER = bytearray(1024 * 1024)


class Viewer:
    """It only counts bytes, so that a peer's smaller messages cost the client nothing."""

    def __init__(self, websocket):
        websocket.answer_pings()  # Which leaves nothing unread.
        self.socket, self.received, self._tail = websocket.socket, 0, b""
        self.socket.settimeout(None)

    def read(self):
        """Returns whether it has seen the end."""
        size = self.socket.recv_into(BUFFER)
        assert size, "a viewer was dropped"
        self.took(size)
        self.received += size
        self._tail = self._tail[-len(END) :] + BUFFER[max(0, size - 1024) : size]
        return END in self._tail

    def took(self, size):
        pass


class AcknowledgingViewer(Viewer):
    def __init__(self, client):
        super().__init__(client.websocket)
        self._client, self._next, self._half = client, 0, b""

    def took(self, size):
        """Steps from one frame's head to the next, to add up the output that has begun to come."""
        data = memoryview(self._half + BUFFER[:size] if self._half else BUFFER)
        size, at, drawn = size + len(self._half), self._next, 0
        while at + 2 <= size:
            length = data[at + 1]
            start = at + {126: 4, 127: 10}.get(length, 2)
            if start + min(length, 4) > size:
                break
            length = int.from_bytes(data[at + 2 : start]) if length > 125 else length
            if data[at] == 0x82 and data[start + 3] == protocol.OUTPUT:
                drawn += length - 12 - len(self._client.session)
            at = start + length
        self._next, self._half = max(0, at - size), bytes(data[at:size])
        if drawn:
            self._client.consumed(drawn)


def megabytes_per_second(viewers, start):
    """Of all that was delivered, until the last viewer has the end. Also the least one's share."""
    with selectors.DefaultSelector() as selector:
        for viewer in viewers:
            selector.register(viewer.socket, selectors.EVENT_READ, viewer)
        began = time.perf_counter()
        start(COMMAND)
        while selector.get_map():
            ready = selector.select(60)
            assert ready, "the output stopped"
            for key, _ in ready:
                if key.data.read():
                    selector.unregister(key.fileobj)
        elapsed = time.perf_counter() - began
    received = [viewer.received for viewer in viewers]
    return sum(received) / 1e6 / elapsed, min(received) / max(received)


def through_node(peer, count):
    with peer.serve() as port, ExitStack() as stack:
        sockets = [WebSocket(port, "/", {}) for _ in range(count)]
        for each in sockets:
            stack.enter_context(each.socket)
        return megabytes_per_second(list(map(Viewer, sockets)), sockets[0].send)


def through_crabfleet(peer, count):
    with peer.shell() as first, ExitStack() as stack:
        clients = [first]
        while len(clients) < count:
            client = stack.enter_context(closing(CrabfleetClient(peer.server, first.session)))
            client.read_until(b"$")
            clients.append(client)
        return megabytes_per_second(list(map(AcknowledgingViewer, clients)), first.type)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--viewers", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1, help="for the sample text")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server:
        folder = make_repo(Path(scratch, "sample"), {"sample.txt": sample_text(options.seed)})
        node, crabfleet = NodePty(folder), Crabfleet(server, server.enable(folder))
        rounds = [
            (*through_crabfleet(crabfleet, options.viewers), *through_node(node, options.viewers))
            for _ in range(options.rounds)
        ]
    ours, shares, theirs, _ = zip(*rounds, strict=True)
    print(f"Our slowest viewer was sent {min(shares):.0%} of the output")
    work = f"One session to {options.viewers} viewers, MB/s in all"
    judge_ratio(work, *map(statistics.median, (ours, theirs)), "at least", 2, node.name)


if __name__ == "__main__":
    main()
