"""Limits that only the real web server keeps."""

import socket

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from admin_policy.datadir import DataDir
from sessions.host.paths import HostFiles
from sessions.wire.unix import short_address
from tests.support.terminal import SUBSCRIBE
from tests.support.waiting import until

MIB = 1 << 20


@pytest.mark.parametrize(
    ("path", "host", "limit"),
    [
        ("/api/cards", "localhost", 8 * MIB),
        ("/api/login/token", "localhost", 64 * 1024),
        ("/app/cards/CY-101/edit?x=1", "localhost", 48 * MIB),
        ("/api/ssh/interactive-sessions/IS-101/clipboard", "localhost", 10 * MIB),
        ("/internal/sessions/IS-101/copy", "localhost", 8 * MIB),
        ("/login", "is-101-3000.localhost", 48 * MIB),
    ],
)
def test_a_body_is_judged_by_its_declared_length(server, path, host, limit):
    def status(length):
        head = f"POST {path} HTTP/1.1\r\nHost: {host}\r\nExpect: 100-continue\r\n"
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
            client.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
            with client.makefile() as reply:
                return reply.readline().split()[1]

    assert (status(limit), status(limit + 1)) == ("100", "413")


def test_the_host_may_send_more_through_its_own_socket(server):
    with socket.socket(socket.AF_UNIX) as client:
        with short_address(HostFiles(DataDir(server.data)).web_socket) as address:
            client.connect(address)
        head = "PUT /internal/sessions/IS-101/copy HTTP/1.1\r\nExpect: 100-continue\r\n"
        client.sendall(f"{head}Content-Length: {2048 * MIB}\r\n\r\n".encode())

        assert client.recv(100).startswith(b"HTTP/1.1 100")


def test_a_client_that_sends_before_it_reads_still_learns_the_limit(server):
    declared = server.api.post("/api/cards", content=b"x" * (20 * MIB))
    chunked = server.api.post("/api/cards", content=(b"x" * MIB for _ in range(20)))
    small = server.api.post("/api/cards", content=iter([b"{", b"}"]))

    for response in (declared, chunked):
        assert (response.status_code, "limit of 8 MiB" in response.json()["error"]) == (413, True)
    assert small.json() == {"error": "prompt is required"}


def test_headers_are_taken_up_to_their_limit(server):
    def with_headers(count, size):
        return server.api.get("/healthz", headers={f"X-{n}": "x" * size for n in range(count)})

    assert with_headers(1, 60_000).status_code == 200
    for refused in (with_headers(1, 70_000), with_headers(70, 1000)):
        assert (refused.status_code, "limit of 64 KiB" in refused.json()["error"]) == (431, True)


def test_a_socket_refuses_what_is_not_text_and_a_flood_of_subscriptions(server):
    with pytest.raises(InvalidStatus) as refusal:
        connect(f"ws://127.0.0.1:{server.port}/api/desktop-hosts/%00/relay/host", proxy=None)
    assert refusal.value.response.status_code == 400

    with server.terminal() as terminal:

        def errors(count):
            for _ in range(count):
                terminal.send(SUBSCRIBE)
            return {terminal.receive()[2]["error"].partition(":")[0] for _ in range(count)}

        assert errors(1000) == {"session id required"}
        until(lambda: "too many subscriptions" in errors(500))
