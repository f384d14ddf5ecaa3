"""OpenClaw's rooms and the provision hook, with real sandboxes."""

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.browser import expect_terminal
from tests.support.repos import branches
from tests.support.services import MULTICODEX, PROVISION, bearer, post
from tests.support.waiting import until


def test_a_room_is_made_typed_in_embedded_and_stopped(server, hub, page):
    server.as_person("hosts-rooms")
    asked = {"repo": hub.name, "owner": "@Hosts-Rooms", "command": "bash"}
    made = post(
        server, MULTICODEX, "/openclaw/crabboxes", **asked, branch="room", baseBranch="main"
    )
    root = made.json()["session"]["id"]
    child = post(server, MULTICODEX, "/openclaw/crabboxes", **asked, parentSessionId=root)
    path = f"/openclaw/crabboxes/{root}"

    message = "echo on-$(git branch --show-current)"
    sent = post(server, MULTICODEX, f"{path}/message", rootSessionId=root, message=message)
    assert sent.json().get("delivered"), sent.text
    assert "room" in branches(hub.path)
    headers = bearer(MULTICODEX) | {"X-Crabfleet-Root-Session-ID": root}
    transcript = f"{server.url}/api{path}/transcript"
    until(
        lambda: "on-room" in httpx.get(transcript, headers=headers, trust_env=False).text, "output"
    )

    page.goto(
        post(server, MULTICODEX, f"{path}/embed-ticket", rootSessionId=root).json()["browserUrl"]
    )
    expect_terminal(page, "on-room")
    page.keyboard.type("echo $((6 * 7))-typed\n")
    expect_terminal(page, "42-typed")
    page.close()

    room = post(server, MULTICODEX, f"/openclaw/session-roots/{root}/actions", action="stop").json()
    assert [(each["session"]["id"], each["session"]["status"]) for each in room["crabboxes"]] == [
        (root, "stopped"),
        (child.json()["session"]["id"], "stopped"),
    ]


def test_the_provision_hook_gives_a_raw_terminal_until_it_is_stopped(server, repo):
    asked = {"id": "their/box 1", "owner": "someone", "repo": repo, "command": "bash"}
    made = post(server, PROVISION, "/provision/interactive", **asked).json()
    assert made["status"] == "ready", made
    assert (
        post(server, PROVISION, "/provision/interactive", **asked).json()["leaseId"]
        == made["leaseId"]
    )
    with pytest.raises(InvalidStatus, match="401"), connect(made["attachUrl"], proxy=None):
        pass

    options = {"additional_headers": bearer(PROVISION), "proxy": None}
    with connect(f"{made['attachUrl']}?cols=91&rows=17", **options) as terminal:
        seen = b""
        while b"$" not in seen:
            seen += terminal.recv(30)
        terminal.send(b"stty size\r")
        while b"17 91" not in seen:
            seen += terminal.recv(30)
        assert b'"type"' not in seen
        assert made["leaseId"].removeprefix("sandbox:").encode() not in seen  # As in every frame.

        stopped = post(server, PROVISION, "/provision/interactive/their/box 1/stop")
        assert stopped.json()["status"] in ("stopping", "stopped")
        with pytest.raises(ConnectionClosed):
            list(iter(lambda: terminal.recv(30), None))
    with pytest.raises(InvalidStatus, match="404"), connect(made["attachUrl"], **options):
        pass
