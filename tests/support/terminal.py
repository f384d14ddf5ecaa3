"""A client of the terminal socket, written from the protocol and not from the server's codec."""

import json
import struct
import time

from websockets.sync.client import connect

HELLO, WELCOME, SUBSCRIBE, UNSUBSCRIBE = 1, 2, 10, 11
OUTPUT, EVENT, ERROR = 20, 22, 23
INPUT, KEY, RESIZE, STOP = 30, 31, 32, 33
GRANTED, REVOKED, PING, PONG, ACK = 52, 53, 60, 61, 62


def frame(kind, session="", payload=b""):
    name = session.encode()
    return b"CY\x02" + struct.pack("<BI", kind, len(name)) + name + u32(len(payload)) + payload


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


class Terminal:
    def __init__(self, url, session="", *, acknowledges=True, **options):
        self.socket = connect(
            url, max_size=None, compression=None, proxy=None, **options
        ).__enter__()
        self.session = session
        self.acknowledges = acknowledges
        self.output = bytearray()
        self.receipts = 0
        self.welcome = self.socket.recv(30)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close_timeout = 0.2
        self.socket.close()

    def send(self, kind, payload=b""):
        self.socket.send(frame(kind, self.session, payload))

    def receive(self, seconds=30):
        """The next frame, as (type, session, payload), with JSON payloads decoded."""
        message = self.socket.recv(seconds)
        kind, length = struct.unpack_from("<BI", message, 3)
        session, payload = message[8 : 8 + length].decode(), message[12 + length :]
        if kind == OUTPUT:
            self.output += payload
            if self.acknowledges:
                self.socket.send(frame(ACK, session, u32(len(payload))))
        self.receipts += kind == EVENT and b'"input-' in payload
        return kind, session, payload if kind in (OUTPUT, PONG) else json.loads(payload)

    def reply(self):
        """The next frame that is not output, as (type, payload)."""
        while (received := self.receive())[0] == OUTPUT:
            pass
        return received[0], received[2]

    def subscribe(self, cols=100, rows=30, flags=13):
        self.send(SUBSCRIBE, u32(flags, 0, 0, cols, rows))
        return self.reply()

    def type(self, text):
        self.send(INPUT, text.encode())

    def expect(self, text, seconds=60):
        """Read until the text appears. Returns what came before it, and forgets both."""
        wanted, searched = text.encode(), 0
        deadline = time.monotonic() + seconds
        while (found := self.output.find(wanted, searched)) < 0:
            searched = max(0, len(self.output) - len(wanted))
            try:
                self.receive(max(0, deadline - time.monotonic()))
            except TimeoutError:
                raise AssertionError(f"no {text!r} in {bytes(self.output[-3000:])!r}") from None
        before = bytes(self.output[:found])
        del self.output[: found + len(wanted)]
        return before.decode(errors="replace")

    def run(self, command, seconds=60):
        """What a shell command prints, and its status."""
        self.type(f'echo BE\'\'GIN; {command}; echo "EN""D:$?:"\r')
        self.expect("BEGIN\r\n")
        printed = self.expect("END:", seconds)
        return printed.replace("\r\n", "\n").strip(), int(self.expect(":"))
