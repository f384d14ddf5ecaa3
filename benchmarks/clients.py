"""One small WebSocket client for every terminal, so that none is measured through a slower one."""

import base64
import json
import os
import socket
import struct
import time

from tests.support import terminal as protocol

COLS, ROWS = 120, 34


class WebSocket:
    def __init__(self, port, path, headers):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb", buffering=64 * 1024)
        headers = {
            "Host": f"127.0.0.1:{port}",
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            **headers,
        }
        lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
        status = self.stream.readline()
        assert b" 101 " in status, status
        while self.stream.readline().strip():
            pass

    def send(self, message, opcode=2):
        # A mask of zeros is valid, and costs the server as much as any other.
        size = len(message)
        length = bytes([0x80 | size]) if size < 126 else struct.pack("!BH", 0x80 | 126, size)
        self.socket.sendall(bytes([0x80 | opcode]) + length + bytes(4) + message)

    def receive(self):
        while True:
            first, size = self.stream.read(2)
            if size >= 126:
                size = int.from_bytes(self.stream.read(2 if size == 126 else 8))
            message = self.stream.read(size)
            if first & 0x0F != 9:
                return message
            self.send(message, opcode=10)

    def answer_pings(self):
        """For a client that is not being read. Whatever else has come is dropped."""
        self.send(b"", opcode=9)
        while self.receive():  # Until the empty pong.
            pass


class Client:
    """`receive` gives terminal bytes, and `consumed` says that they have been drawn."""

    def consumed(self, count):
        pass

    def echo(self, key):
        """Seconds from a key until it is shown."""
        began = time.perf_counter()
        self.type(key)
        while key not in (output := self.receive()):
            self.consumed(len(output))
        elapsed = time.perf_counter() - began
        self.consumed(len(output))
        return elapsed

    def read_until(self, marker, bytes_per_second=None, seconds=None):
        """Returns how many bytes were read before the marker came, or the time ran out."""
        began, total, tail = time.perf_counter(), 0, b""
        while marker not in tail:
            output = self.receive()
            total += len(output)
            tail = tail[-len(marker) :] + output
            elapsed = time.perf_counter() - began
            if bytes_per_second:
                time.sleep(max(0, total / bytes_per_second - elapsed))
            self.consumed(len(output))
            if seconds and elapsed > seconds:
                break
        return total

    def close(self):
        self.websocket.stream.close()
        self.websocket.socket.close()


class TtydClient(Client):
    def __init__(self, port):
        self.websocket = WebSocket(port, "/ws", {"Sec-WebSocket-Protocol": "tty"})
        self.websocket.send(json.dumps({"AuthToken": "", "columns": COLS, "rows": ROWS}).encode())

    def type(self, keys):
        self.websocket.send(b"0" + keys)

    def receive(self):
        while (message := self.websocket.receive())[:1] != b"0":
            pass
        return message[1:]


class CrabfleetClient(Client):
    def __init__(self, server, session):
        cookie = server.api.headers["Cookie"]
        self.websocket = WebSocket(server.port, "/api/terminal/ws", {"Cookie": cookie})
        self.session = session
        self._send(protocol.SUBSCRIBE, protocol.u32(13, 0, 0, COLS, ROWS))

    def type(self, keys):
        self._send(protocol.INPUT, keys)

    def consumed(self, count):
        self._send(protocol.ACK, protocol.u32(count))

    def receive(self):
        while (message := self.websocket.receive())[3] != protocol.OUTPUT:
            assert message[3] != protocol.ERROR, message
        return message[12 + len(self.session) :]

    def _send(self, kind, payload):
        self.websocket.send(protocol.frame(kind, self.session, payload))
