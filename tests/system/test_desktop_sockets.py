"""The relay, and saved desktops, from bare sockets."""

import os
import re
import socket
import threading
import uuid
from contextlib import ExitStack, suppress

import pytest
from websockets.exceptions import ConnectionClosed

from tests.desktop.support.fleet import (
    TOKEN,
    allow_range,
    closing,
    open_socket,
    publish,
    refusal,
    save_desktop,
)
from tests.support.waiting import until

BANNER = b"RFB 003.008\n"
KIB = 1024


class Relay(ExitStack):
    def __init__(self, server):
        super().__init__()
        self.server, self.key = server, uuid.uuid4().hex
        self.path = f"desktop-hosts/{self.key}"
        self.token = publish(server, self.key)
        self.callback(lambda: server.api.delete(f"/api/{self.path}", headers=self.token))

    def open(self, role):
        headers = self.token if role == "host" else None
        return self.enter_context(open_socket(self.server, f"{self.path}/relay/{role}", headers))

    def pair(self):
        host = self.open("host")
        host.send(BANNER)
        viewer = self.open("viewer")
        assert viewer.recv(30) == BANNER
        return {"host": host, "viewer": viewer}

    def is_online(self):
        hosts = self.server.call("GET", "/api/fleet")["fleet"]["desktopHosts"]
        return next(host["online"] for host in hosts if host["id"] == self.key)


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        yield relay


def test_messages_pass_unchanged_both_ways_and_none_is_kept(server, relay):
    host, viewer = relay.pair().values()
    messages = [b"a secret picture", *map(os.urandom, [1, 126, 512 * KIB, 70_000]), *[b"xy"] * 300]

    for sender, receiver in [(host, viewer), (viewer, host)]:
        for message in [b"", *messages]:
            sender.send(message)
        sender.send([b"in ", b"fragments"])
        assert [receiver.recv(30) for _ in messages] == messages
        assert receiver.recv(30) == b"in fragments"
    assert server.files_holding("a secret picture", relay.token[TOKEN]) == []


def test_each_socket_needs_its_own_credential(server, relay):
    host, viewer = f"{relay.path}/relay/host", f"{relay.path}/relay/viewer"
    cookie = {"Cookie": server.api.headers["Cookie"]}

    assert [refusal(server, host, each) for each in (cookie, {TOKEN: "x"})] == [401, 403]
    assert refusal(server, "desktop-hosts/another/relay/host", relay.token) == 403
    assert refusal(server, viewer, relay.token) == 401
    assert refusal(server, viewer, cookie | {"Origin": "http://127.0.0.1:1"}) == 403
    assert refusal(server.as_person("stranger", "owner"), viewer) == 404
    assert server.api.get(f"/api/{viewer}").status_code == 400


@pytest.mark.parametrize(("role", "other"), [("host", "viewer"), ("viewer", "host")])
def test_a_second_socket_replaces_the_first_and_ends_its_pair(relay, role, other):
    old = relay.pair()

    newer = relay.open(role)

    assert closing(old[role]) == (1000, f"{role} replaced")
    assert closing(old[other]) == (1000, f"{role} disconnected")
    newer.send(b"held")
    peer = relay.open(other)
    assert peer.recv(30) == b"held"
    newer.close()
    assert closing(peer) == (1000, f"{role} disconnected")


def test_what_breaks_the_rules_is_closed_with_its_reason(relay):
    for message, expected in [
        ("text", (1003, "binary messages required")),
        (bytes(512 * KIB + 1), (1009, "relay message exceeds 512 KiB")),
    ]:
        host, viewer = relay.pair().values()
        host.send(message)
        assert [closing(host), closing(viewer)] == [expected, (1000, "host disconnected")]
    alone = relay.open("host")
    alone.send(bytes(8 * KIB))
    alone.send(b"!")
    assert closing(alone) == (1009, "relay pre-peer buffer exceeded")


def test_a_new_token_or_a_removal_closes_the_sockets(server, relay):
    sockets = relay.pair().values()
    relay.token = publish(server, relay.key)
    assert 4401 in {closing(each)[0] for each in sockets}

    sockets = relay.pair().values()
    server.submit(f"/app/desktops/hosts/{relay.key}/delete")
    assert 4401 in {closing(each)[0] for each in sockets}
    assert refusal(server, f"{relay.path}/relay/host", relay.token) == 403


def test_a_host_is_online_while_its_socket_is_open(relay):
    assert not relay.is_online()
    host = relay.open("host")
    until(relay.is_online)
    host.close()
    until(lambda: not relay.is_online())


def send_until_stalled(host, message, total):
    """Gives how many had gone by then. The rest follow when they can."""
    sent = []

    def flood():
        with suppress(ConnectionClosed):
            for _ in range(total):
                sent.append(host.send(message))

    def has_stalled():
        before = len(sent)
        sender.join(0.3)
        return len(sent) == before

    sender = threading.Thread(target=flood)
    sender.start()
    until(has_stalled)
    return len(sent)


def test_a_viewer_that_stops_reading_holds_the_host_back(relay):
    host, viewer = relay.pair().values()
    message, total = bytes(256 * KIB), 600

    assert send_until_stalled(host, message, total) < total / 2
    assert all(viewer.recv(30) == message for _ in range(total))


def test_a_viewer_that_has_stopped_reading_can_be_replaced(relay):
    old = relay.pair()
    send_until_stalled(old["host"], bytes(256 * KIB), 600)

    viewer = relay.open("viewer")

    with pytest.raises(ConnectionClosed):
        old["host"].recv(10)
    relay.open("host").send(BANNER)
    assert viewer.recv(10) == BANNER


def withdraw_ranges(server):
    page = "/admin/relays/desktoprange/"
    for pk in re.findall(r"/desktoprange/(\d+)/change/", server.api.get(page).text):
        server.submit(f"{page}{pk}/delete/", post="yes")


@pytest.fixture
def machine(server):
    """Its port is taken, but refuses connections until it listens."""
    allow_range(server, "127.0.0.1")
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        yield listener
    withdraw_ranges(server)


def address(listener):
    return "{}:{}".format(*listener.getsockname())


def test_a_saved_desktop_is_reached_only_while_it_is_vnc_and_allowed(server, machine):
    path = f"saved-desktops/{save_desktop(server, address=address(machine))}/ws"
    machine.listen()

    assert refusal(server.as_person("stranger", "owner"), path) == 404
    assert refusal(server, f"{path}?at=127.0.0.1:100") == 403  # A page from before an edit.
    with open_socket(server, path) as viewer, machine.accept()[0] as other:
        other.sendall(b"SSH-2.0-Something\r\n")
        assert closing(viewer) == (4000, "what answers at that address is not a VNC server")
    with open_socket(server, path) as viewer, machine.accept()[0] as desktop:
        desktop.sendall(BANNER)
        viewer.send(viewer.recv(30))
        assert desktop.recv(100) == BANNER
        withdraw_ranges(server)
        assert (closing(viewer)[0], desktop.recv(100)) == (4401, b"")
    with open_socket(server, path) as viewer:
        assert "allow an address range" in closing(viewer)[1]


def test_a_sleeping_machine_is_woken_once_but_not_by_a_reconnection(server, machine):
    with socket.socket(type=socket.SOCK_DGRAM) as alarm:
        alarm.bind(("127.0.0.1", 0))
        alarm.settimeout(30)
        waking = {"mac": "0:1:2:3:4:5", "wake_address": address(alarm), "wakes_when_opened": "on"}
        path = f"saved-desktops/{save_desktop(server, address=address(machine), **waking)}/ws"

        with open_socket(server, f"{path}?again=1") as viewer:
            assert closing(viewer) == (4000, f"no VNC server answers at {address(machine)}")
        with open_socket(server, path) as viewer:
            assert alarm.recv(200).endswith(bytes(range(6)) * 16)
            machine.listen()
            with machine.accept()[0] as desktop:
                desktop.sendall(BANNER)
                assert viewer.recv(30) == BANNER
        alarm.setblocking(False)
        with pytest.raises(BlockingIOError):
            alarm.recv(200)
