"""A lifecycle adapter, after `crabbox adapter serve`, that misbehaves when a test tells it to."""

import json
import threading
import time
from collections import Counter, deque
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.server import ServerProtocol

from tests.support.http import QuietHandler, StandIn

TOKEN = "adapter-token-for-tests"
CREATE_KEYS = {
    *("id", "parentSessionId", "rootSessionId", "repo", "branch", "runtime", "profile", "command"),
    *("prompt", "purpose", "summary", "owner", "createdBy", "ttlSeconds", "idleTimeoutSeconds"),
    "capabilities",
}
# The call has its effect, but the answer is spoilt.
AFTERWARDS = ("drop", "slow", "wrong id", "oversend", "garbage", "500")
# The call has no effect.
INSTEAD = ("hang up", "redirect", "503", "429")


class Adapter(StandIn):
    def __init__(self):
        super().__init__(Handler)
        self.settings = {
            "CRABBOX_RUNTIME_ADAPTER_URL": self.url,
            "CRABBOX_RUNTIME_ADAPTER_TOKEN": TOKEN,
            "CRABBOX_RUNTIME_ADAPTER_NAMESPACE": "acme",
        }
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.workspaces, self.bodies, self.calls = {}, {}, []
        self.made = Counter()
        self.faults = deque()
        self.answers = deque()
        """Whole answers, as (status, body), given in place of the next calls'."""
        self.sockets, self.terminal_statuses = [], []
        self.extra = {}
        self.first_status = "provisioning"

    def held(self):
        return {
            key for key, status in self.workspaces.items() if status not in ("stopped", "expired")
        }

    def settle(self):
        for key, status in self.workspaces.items():
            self.workspaces[key] = {"provisioning": "ready", "stopping": "stopped"}.get(
                status, status
            )

    def describe(self, key):
        terminal = f"ws://127.0.0.1:{self.server_port}/v1/workspaces/{key}/terminal?flow=ack-v1"
        facts = {"id": key, "status": self.workspaces[key], "message": "", "attachUrl": terminal}
        return facts | {"providerResourceId": "cbx_lease77"} | self.extra

    def act(self, method, path, body):
        key = path.split("/v1/workspaces")[1].strip("/").partition("/")[0]
        if method == "POST" and not key:
            key = (request := json.loads(body))["id"]
            if set(request) != CREATE_KEYS:
                return error(400, "invalid_request")
            if self.bodies.setdefault(key, body) != body:
                return error(409, "workspace_id_conflict")
            if key not in self.workspaces:
                self.workspaces[key] = self.first_status
                self.made[key] += 1
            return 202, self.describe(key)
        if key not in self.workspaces:
            return error(404, "workspace_not_found")
        if method == "DELETE" and key in self.held():
            self.workspaces[key] = "stopping"
        return 200, self.describe(key)


def error(status, code):
    return status, {"error": {"code": code, "message": code.replace("_", " ")}}


class Handler(QuietHandler):
    def serve(self):
        adapter, body = self.server, self.body()
        if self.headers["Upgrade"]:
            TerminalSocket(self).serve()
            return
        with adapter.lock:
            adapter.calls.append((self.command, self.path, self.headers, body))
            fault = adapter.faults.popleft() if adapter.faults else ""
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                status, reply = error(401, "unauthorized")
            elif adapter.answers:
                status, reply = adapter.answers.popleft()
            elif fault in INSTEAD:
                status, reply = error(int(fault) if fault.isdigit() else 307, "try_again")
            else:
                status, reply = adapter.act(self.command, self.path, body)
        if fault == "slow":
            time.sleep(0.5)
        if fault in ("drop", "hang up", "slow"):
            return
        status = 500 if fault == "500" else status
        reply |= {"id": "acme-is-1", "status": "stopped"} if fault == "wrong id" else {}
        reply |= {"padding": "x" * 70_000} if fault == "oversend" else {}
        content = b"<html>" if fault == "garbage" else json.dumps(reply).encode()
        self.answer(status, "application/json", content, Location=f"{adapter.url}/elsewhere")

    do_GET = do_POST = do_DELETE = serve


class TerminalSocket:
    """It echoes input in capitals, and keeps every command that it is sent."""

    def __init__(self, handler):
        self.headers, self.commands, self.sent = handler.headers, [], 0
        self._handler, self._protocol = handler, ServerProtocol()
        self._lock = threading.RLock()

    def serve(self):
        handler, protocol = self._handler, self._protocol
        if handler.server.terminal_statuses:
            status = handler.server.terminal_statuses.pop()
            handler.protocol_version = "HTTP/1.1"
            handler.answer(status, "text/plain", b"", Location=f"ws://{handler.headers['Host']}/x")
            return
        head = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        protocol.receive_data(f"{handler.requestline}\r\n{head}\r\n".encode())
        protocol.send_response(protocol.accept(protocol.events_received()[0]))
        handler.server.sockets.append(self)
        self.send(b"welcome\r\n")
        with suppress(OSError, ConnectionClosed):
            while data := handler.connection.recv(65536):
                with self._lock:
                    protocol.receive_data(data)
                    for frame in protocol.events_received():
                        if frame.opcode == 2:
                            self.send(bytes(frame.data).upper())
                        elif frame.opcode == 1:
                            self.commands.append(json.loads(frame.data))
                    self._flush()
                if protocol.close_rcvd:
                    return

    def send(self, message):
        with self._lock:
            if isinstance(message, str):
                self._protocol.send_text(message.encode())
            else:
                self._protocol.send_binary(message)
                self.sent += len(message)
            self._flush()

    def close(self, code, reason):
        with self._lock:
            self._protocol.send_close(code, reason)
            self._flush()

    def _flush(self):
        self._handler.wfile.write(b"".join(self._protocol.data_to_send()))
