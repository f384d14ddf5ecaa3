"""Desktops on a running server, set up through its front door."""

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

TOKEN = "X-Crabfleet-Ownership-Token"
OFFER = {"name": "Studio", "address": "100.64.0.7", "port": 5901}


def token_mode(publication="first"):
    return {"X-Crabfleet-Ownership-Mode": "token-v1", "X-Crabfleet-Publication-ID": publication}


def publish(server, key):
    """Gives the header that the host's socket needs."""
    offer = {"name": key, "relayOnly": True}
    response = server.api.put(f"/api/desktop-hosts/{key}", json=offer, headers=token_mode())
    return {TOKEN: response.raise_for_status().json()["ownershipToken"]}


def allow_range(server, network):
    response = server.submit("/admin/relays/desktoprange/add/", network=network)
    assert response.status_code == 302, response.text


def save_desktop(server, **fields):
    response = server.submit("/app/desktops/new", **fields)
    assert response.status_code == 302, response.text
    return response.headers["Location"].rpartition("/")[2]


def open_socket(server, path, headers=None):
    """Signed in, unless it is given other headers."""
    headers = {"Cookie": server.api.headers["Cookie"]} if headers is None else headers
    url = f"ws://127.0.0.1:{server.port}/api/{path}"
    options = {"proxy": None, "compression": None, "max_size": None, "close_timeout": 0.2}
    return connect(url, additional_headers=headers, **options)


def refusal(server, path, headers=None):
    with pytest.raises(InvalidStatus) as refused, open_socket(server, path, headers):
        pass
    return refused.value.response.status_code


def closing(socket):
    """The code and the reason, which must be the next thing to come."""
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    return closed.value.rcvd.code, closed.value.rcvd.reason
