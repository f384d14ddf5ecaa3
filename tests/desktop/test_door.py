import asyncio
import base64
import hashlib
import json
import ssl
import struct

import pytest
from aioquic.asyncio import connect
from aioquic.quic.configuration import QuicConfiguration
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from relays.connect import tailscale
from relays.connect.errors import CannotShare
from tests.desktop.support.client import Client, Refused, vnc_response
from tests.desktop.support.shares import Embedded
from tests.support.waiting import until


def test_five_wrong_passwords_shut_the_door_even_on_connections_that_are_waiting(stack, host):
    waiting = stack.enter_context(Client(host.port, None, handshake=False))
    for _ in range(5):
        with pytest.raises(Refused, match="Wrong password"):
            Client(host.port, "12345678")
    with pytest.raises(Refused, match="Too many wrong passwords"):
        Client(host.port, host.password)
    with pytest.raises(Refused, match="Too many wrong passwords"):
        waiting.sign_in(host.password)


def test_a_direct_viewer_cannot_do_without_the_password(host):
    with pytest.raises(Refused, match="not offered"):
        Client(host.port, None)


def test_a_display_seats_four(host, view):
    first, *_ = [view() for _ in range(4)]
    with pytest.raises(Refused, match="already has 4 viewers"):
        view()
    first.__exit__()
    until(lambda: len(host.call(lambda: host.share.viewers)) == 3)
    assert view().name == "Test"


def test_a_native_viewer_comes_by_quic_and_finds_the_pinned_key(host):
    async def visit():
        options = QuicConfiguration(alpn_protocols=["crabfleet-rfb-1"], verify_mode=ssl.CERT_NONE)
        async with connect("127.0.0.1", host.quic_port, configuration=options) as connection:
            key = connection.quic_connection.tls._peer_certificate.public_key()
            reader, writer = await connection.create_stream()
            # Makes the stream known without sending data on it.
            connection.quic_connection._streams[0].max_stream_data_local_sent = 0
            connection.transmit()
            writer.write(await reader.readexactly(12) + b"\2")
            challenge = (await reader.readexactly(3 + 16))[3:]
            writer.write(vnc_response(host.password, challenge) + b"\1")
            writer.write(struct.pack(">B?4H", 3, False, 0, 0, 1280, 720))
            reply = await reader.readexactly(1280 * 720 * 4)
            writer.close()
            return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo), reply

    key, reply = asyncio.run(asyncio.wait_for(visit(), 30))

    assert hashlib.sha256(key).digest() == base64.urlsafe_b64decode(host.pin + "=")
    assert reply.startswith(struct.pack(">IHH", 0, 1280, 720))


@pytest.fixture
def tailnet(tmp_path, monkeypatch):
    """A stand-in for the `tailscale` command, which answers what the test tells it to."""
    command = tmp_path / "tailscale"
    command.write_text(f'#!/bin/sh\n[ "$2" = --json ] && exec /bin/cat "{tmp_path}/$1$3"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    def tailnet(state="Running", addresses=(), **whois):
        status = {"BackendState": state, "Self": {"UserID": 7, "TailscaleIPs": addresses or None}}
        (tmp_path / "status").write_text(json.dumps(status))
        if whois:
            (tmp_path / "whois127.0.0.1").write_text(json.dumps(whois))

    return tailnet


def test_the_tailscale_address_does_not_depend_on_the_order(tailnet):
    addresses = ["fd7a:115c:a1e0::1", "100.100.0.1", "100.99.0.9", "10.0.0.1"]
    for order in (addresses, addresses[::-1]):
        tailnet(addresses=order)
        assert tailscale.own_address() == "100.99.0.9"


@pytest.mark.parametrize(
    ("state", "explanation"),
    [("NeedsLogin", "signed out"), ("Stopped", "is stopped"), ("Running", "only IPv6")],
)
def test_a_tailscale_node_that_cannot_be_used_is_explained(tailnet, state, explanation):
    tailnet(state, ["fd7a:115c:a1e0::1"])
    with pytest.raises(CannotShare, match=explanation):
        tailscale.own_address()


@pytest.mark.parametrize(
    ("whois", "reason"),
    [
        ({"UserProfile": {"ID": 8}, "Node": {}}, "Only the devices"),
        ({"UserProfile": {"ID": 7}, "Node": {"Tags": ["tag:ci"]}}, "Only the devices"),
        ({}, "does not know"),
    ],
)
def test_a_tailscale_peer_is_checked_before_the_password(stack, tailnet, whois, reason):
    host = stack.enter_context(Embedded(tailscale.check_peer))
    tailnet(**whois)
    with pytest.raises(Refused, match=reason):
        Client(host.port, None, handshake=False)
    tailnet(UserProfile={"ID": 7}, Node={})
    assert stack.enter_context(Client(host.port, host.password)).name == "Test"


@pytest.mark.parametrize("peer", ["100.64.0.9", "::ffff:100.64.0.9", "fd7a:115c:a1e0::9"])
def test_a_tailscale_peer_is_checked_on_any_socket(tailnet, peer):
    tailnet()
    assert "does not know" in asyncio.run(tailscale.check_if_on_tailnet(peer))
