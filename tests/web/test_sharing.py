import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from admin_policy.models import AuditEvent, Role, User
from sessions.models import Grant, Session
from sessions.wire.job import Outcome
from sessions.wire.reports import Result
from tests.web.conftest import Person

SESSION = "/api/interactive-sessions/IS-101"


@pytest.fixture(autouse=True)
def _live_session(owner, host, repo):
    host.beat(owner.open_session(command="bash")["id"], last_line="on the screen")


@pytest.fixture
def guest(owner):
    guest = Person("guest", Role.VIEWER)
    owner.ok("post", f"{SESSION}/grants", principal="@Guest", role="viewer")
    return guest


def act(person, action, **fields):
    return person.send("post", f"{SESSION}/actions", action=action, **fields)


def seen_by(person, *names):
    session = person.get(SESSION).json()["session"]
    return [session[name] for name in names]


def test_a_grant_is_replaced_listed_after_it_expires_and_revoked(owner, guest):
    [grant] = owner.ok(
        "post",
        f"{SESSION}/grants",
        principal=guest.user.subject,
        role="controller",
        expiresInSeconds=300,
    )["grants"]

    assert (grant["principal"], grant["role"], grant["createdBySubject"]) == (
        "guest",
        "controller",
        owner.user.subject,
    )
    assert 299_000 < grant["expiresAt"] - grant["updatedAt"] <= 300_000
    assert seen_by(guest, "canControl", "canManage", "profile") == [True, False, "default"]
    Grant.objects.update(expires_at=timezone.now())
    assert guest.get(SESSION).status_code == 404
    assert len(owner.ok("get", f"{SESSION}/grants")["grants"]) == 1
    revoke = f"{SESSION}/grants/{guest.user.subject.replace(':', '%3A')}"
    assert [owner.delete(revoke).status_code for _ in range(2)] == [200, 404]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"principal": "owner"}, "already has full access"),
        ({"principal": "nobody"}, "nobody called “nobody”"),
        ({"principal": "@"}, "nobody called"),
        ({"principal": "twin"}, "more than one person"),
        ({"role": "manager"}, "role must be one of viewer, controller"),
        ({"expiresInSeconds": 299}, "from 300 to 2592000"),
        ({"expiresInSeconds": 2_592_001}, "from 300 to 2592000"),
    ],
)
def test_a_bad_grant_is_named(owner, guest, fields, error):
    User.objects.bulk_create(
        User(subject=f"{kind}:twin", login="twin") for kind in ("dev", "proxy")
    )

    response = owner.send("post", f"{SESSION}/grants", **{"principal": "guest"} | fields)

    assert (response.status_code, error in response.json()["error"]) == (400, True)


def test_control_is_asked_for_denied_approved_and_revoked(owner, guest):
    lease = ("controlRequestedBy", "controller", "canControl", "canRequestControl")
    assert act(owner, "approve_control").json() == {"error": "nobody has asked for control"}

    steps = [
        (guest, "request_control"),
        (owner, "deny_control"),
        (guest, "request_control"),
        (owner, "approve_control"),
        (guest, "request_control"),
        (owner, "revoke_control"),
    ]
    states = [act(*step) and seen_by(guest, *lease) for step in steps]

    asked, watching, typing = (
        ["guest", None, False, True],
        [None, None, False, True],
        [None, "guest", True, False],
    )
    assert states == [asked, watching, asked, typing, typing, watching]
    assert AuditEvent.objects.filter(action__startswith="control.").count() == 5


@pytest.mark.parametrize(
    "ending", ["time", "link turned off", "grant revoked", "made a viewer again"]
)
def test_a_lease_ends(owner, guest, ending):
    act(guest, "request_control")
    granted = act(owner, "approve_control").json()["session"]
    assert granted["controlExpiresAt"] - granted["controlGrantedAt"] == 30 * 60_000

    if ending == "time":
        Session.objects.update(control_expires_at=timezone.now() - timedelta(seconds=1))
    elif ending == "link turned off":
        act(owner, "disable_share")
    elif ending == "grant revoked":
        owner.delete(f"{SESSION}/grants/{guest.user.subject}")
    else:
        owner.ok("post", f"{SESSION}/grants", principal="guest", role="viewer")

    assert seen_by(owner, "controller", "controlExpiresAt") == [None, None]
    assert act(guest, "attach").status_code in (403, 404)


def test_an_approval_goes_only_to_the_person_it_was_meant_for(owner, guest, maintainer):
    owner.ok("post", f"{SESSION}/grants", principal="maintainer")
    act(guest, "request_control")
    act(maintainer, "request_control")

    assert act(owner, "approve_control", requester=guest.user.subject).status_code == 409
    Grant.objects.update(expires_at=timezone.now())
    assert "no longer has access" in act(owner, "approve_control").json()["error"]


def test_a_link_is_shown_once_rotates_and_ends_with_its_owner(owner, settings):
    settings.PUBLIC_URL = "https://fleet.test"

    def read(url):
        return Client().get(f"/api/shared-sessions/IS-101?{url.partition('?')[2]}")

    first, second = (act(owner, "share_link").json()["shareUrl"] for _ in range(2))

    token = second.removeprefix("https://fleet.test/sessions/IS-101?token=")
    assert len(bytes.fromhex(token)) == 32
    assert token not in str(list(Session.objects.values())) + owner.get("/api/state").text
    assert seen_by(owner, "shareMode", "shareTokenPreview") == ["link_read", token[:8]]
    assert read(first).status_code == 404
    shared = read(second).json()["session"]
    assert [
        shared[name]
        for name in ("sharedReadOnly", "canControl", "canManage", "canRequestControl", "profile")
    ] == [True, False, False, False, ""]
    User.objects.update(is_active=False)
    assert read(second).status_code == 404


def test_with_no_link_no_token_opens_a_session(client):
    assert client.get("/api/shared-sessions/IS-101?token=").status_code == 404


def test_with_shared_tenancy_maintainers_manage_and_viewers_see_no_terminal(
    maintainer, owner, host, running, settings
):
    settings.SHARED_TENANCY = True
    viewer = Person("viewer", Role.VIEWER)
    card, session = running()
    host.beat(session, last_line="on the screen")

    assert seen_by(maintainer, "canManage", "canChangeMultiplayer", "ptyAvailable") == [
        True,
        False,
        True,
    ]
    assert act(maintainer, "enable_multiplayer").status_code == 403
    assert seen_by(viewer, "canControl", "ptyAvailable", "attachUrl") == [False, False, None]
    for path in (
        "/api/state",
        "/app",
        "/app/fleet",
        "/app/terminals",
        "/app/sessions/IS-101",
        f"/app/cards/{card}",
    ):
        assert re.search("on the screen|<crab-terminal", maintainer.get(path).text), path
        assert not re.search("on the screen|<crab-terminal", viewer.get(path).text), path
    assert viewer.send("post", f"/api/cards/{card}/actions", action="stop").status_code == 403
    assert maintainer.act(card, "stop")["run"]["status"] == "canceled"

    host.report(session, result=Result(outcome=Outcome("stopped"), screen="on the screen"))
    transcript = f"/api/interactive-sessions/{session}/transcript"
    assert ["on the screen" in each.get(transcript).text for each in (maintainer, viewer)] == [
        True,
        False,
    ]
    assert viewer.get(f"/app/sessions/{session}/screen").status_code == 404
