"""OpenClaw's rooms and the provision hook: who reaches what, and asking twice."""

import time

import pytest
from django.test import Client

from sessions import creating, embedding
from sessions.models import Session
from sessions.services import provision_api, rooms
from tests.support.services import MULTICODEX, OPENCLAW, PROVISION
from tests.web.conftest import Program

CRABBOXES = "/api/openclaw/crabboxes"
ASKED = {"repo": "acme/demo", "owner": "owner", "command": "bash"}
HOOK = "/api/provision/interactive"


@pytest.fixture
def service(repo):
    return Program(MULTICODEX)


@pytest.fixture
def root(service, host):
    host.beat(key := service.ok("post", CRABBOXES, **ASKED)["session"]["id"])
    return key


def test_a_request_id_gives_one_session(service, owner, maintainer, host):
    asked = ASKED | {"requestId": "r1", "githubToken": "ghp_for_the_room"}
    first, again = (service.send("post", CRABBOXES, **asked) for _ in range(2))

    assert (first.status_code, again.status_code, Session.objects.count()) == (201, 201, 1)
    assert again.json()["browserUrl"] == "http://testserver/app/sessions/IS-101"
    assert "ghp_for" not in first.text + str(list(Session.objects.values()))
    for change in ({"owner": "maintainer"}, {"prompt": "another"}):
        assert service.send("post", CRABBOXES, **asked | change).status_code == 409
    host.end("IS-101", paths=())
    owner.ok("post", "/api/interactive-sessions/cleanup", ids=["IS-101"], force=True)
    assert service.send("post", CRABBOXES, **asked).status_code == 409


def test_a_service_reaches_only_its_rooms(service, root, owner):
    personal = owner.open_session()["id"]
    persons_child = owner.open_session(parentSessionId=root)["id"]
    other_room = service.ok("post", CRABBOXES, **ASKED)["session"]["id"]

    def status(key, room):
        return service.get(
            f"{CRABBOXES}/{key}", headers={"X-Crabfleet-Root-Session-ID": room}
        ).status_code

    assert (status(root, root), status(root, "")) == (200, 400)
    assert {
        status(key, room)
        for key in (personal, persons_child, other_room)
        for room in (root, personal)
    } == {404}
    assert service.send("post", CRABBOXES, **ASKED, parentSessionId=personal).status_code == 400
    room = Program(OPENCLAW).ok("get", f"/api/openclaw/session-roots/{root}")
    assert [(each["session"]["id"], each["session"]["logs"]) for each in room["crabboxes"]] == [
        (root, [])
    ]


def test_a_room_fills_and_closes(service, root, host, monkeypatch):
    monkeypatch.setattr(creating, "MAX_IN_ROOM", 2)
    monkeypatch.setattr(rooms, "STOP_SECONDS", 0)
    child = ASKED | {"parentSessionId": root}
    assert [service.send("post", CRABBOXES, **child).status_code for _ in range(2)] == [201, 429]

    stop = f"/api/openclaw/session-roots/{root}/actions"
    assert service.send("post", stop, action="stop").status_code == 503
    assert service.send("post", CRABBOXES, **child).status_code == 409
    for session in Session.objects.all():
        host.end(session.key, "stopped")
    assert service.ok("post", stop, action="stop")["admissionClosed"]


def test_a_root_stays_while_its_room_runs(service, root, owner, host):
    service.ok("post", CRABBOXES, **ASKED, parentSessionId=root, purpose="long " * 200)
    host.end(root, paths=())
    owner.ok("post", "/api/interactive-sessions/cleanup", ids=[root], force=True)
    assert len(service.ok("get", f"/api/openclaw/session-roots/{root}")["crabboxes"]) == 2


def test_an_embed_ticket_opens_one_terminal_for_a_while(service, root, owner, monkeypatch):
    ticket = service.ok(
        "post", f"{CRABBOXES}/{root}/embed-ticket", rootSessionId=root, ttlSeconds=1
    )
    assert ticket["expiresAt"] / 1000 - time.time() == pytest.approx(60, abs=10)
    url, other = ticket["browserUrl"], owner.open_session()["id"]

    page = Client().get(url)
    assert (page.status_code, page.get("X-Frame-Options")) == (200, None)
    assert "frame-ancestors *" in page["Content-Security-Policy"]
    assert Client().get(url.replace(root, other)).status_code == 404
    token = url.partition("=")[2]
    assert Program(token).get(f"/api/interactive-sessions/{root}").status_code == 401
    later = time.time() + 61
    monkeypatch.setattr(embedding.time, "time", lambda: later)
    assert Client().get(url).status_code == 404


def test_a_service_with_no_token_set_is_unavailable(service, settings):
    settings.OPENCLAW_TOKEN = settings.MULTICODEX_TOKEN = ""
    assert Program("").send("post", CRABBOXES, **ASKED).status_code == 503


@pytest.mark.parametrize(
    "change",
    [{"id": None}, {"owner": ""}, {"runtime": "crabbox"}, {"id": "is-101"}, {"prompt": "other"}],
)
def test_the_hook_reports_a_bad_request_as_failed(repo, owner, monkeypatch, change):
    monkeypatch.setattr(provision_api, "START_SECONDS", 0)
    hook, asked = Program(PROVISION), ASKED | {"id": "box"}
    assert hook.ok("post", HOOK, **asked)["attachUrl"] == f"ws://testserver{HOOK}/box/pty"

    assert hook.ok("post", HOOK, **asked | change)["status"] == "failed"

    assert Session.objects.get().lifetime_seconds == 14400
    assert owner.ok("get", "/api/interactive-sessions")["sessions"] == []
    assert hook.send("post", f"{HOOK}/unknown/stop").status_code == 404
