"""What is refused before a view sees it: input that is not text, too much of it, or too often."""

import gzip
import json

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.db import DataError
from django.test import Client

from admin_policy import rates, replies, sockets
from admin_policy.errors import TooMany, Unavailable
from admin_policy.github.client import GitHub
from admin_policy.signin import throttling
from cards import editing
from cards.models import Card
from crabfleet.asgi import application
from tests.support.http import QuietHandler, StandIn
from tests.support.services import OPENCLAW, PROVISION
from tests.web.conftest import Program

FORM = "application/x-www-form-urlencoded"
NOT_TEXT = "holds a NUL or half a surrogate pair"


def nested(depth):
    return {"x": json.loads("[" * (depth - 1) + "]" * (depth - 1))}


@pytest.mark.parametrize(
    ("method", "path", "body", "kind", "named"),
    [
        ("GET", "/api/cards?q=a%00b", "", "", "q"),
        ("GET", "/app?q=%00", "", "", "Q"),
        ("GET", "/admin/admin_policy/user/?q=%00", "", "", "Q"),
        ("DELETE", "/api/admin/allow/a%00", "", "", "the address"),
        ("POST", "/app/cards/new", "title=%00", FORM, "Title"),
        ("POST", "/app/cards/new", "%00=x", FORM, "name"),
        ("POST", "/api/cards", r'{"dependsOn": ["\u0000"]}', "application/json", "dependsOn"),
        ("POST", "/api/cards", r'{"options": {"\ud83d": 1}}', "application/json", "options"),
    ],
)
def test_what_is_not_text_is_refused_by_name(owner, method, path, body, kind, named):
    response = owner.generic(method, path, body, kind)

    assert response.status_code == 400
    assert f"{named} {NOT_TEXT}" in response.text


def test_a_cookie_that_is_not_text_is_never_looked_up(django_assert_num_queries):
    with django_assert_num_queries(0):
        response = Client().get("/api/session", HTTP_COOKIE=r'crabbox_session="abcdefgh\000"')

    assert (response.status_code, NOT_TEXT in response.text) == (400, True)


@pytest.mark.parametrize(
    ("extra", "status", "error"),
    [
        ({"title": "A whole pair: 🦀"}, 201, ""),
        (nested(32), 201, ""),
        (nested(33), 400, "deeper than the limit of 32"),
        ({"x": [1] * 49_000}, 201, ""),
        ({"x": [1] * 50_001}, 413, "limit of 50,000 values"),
        ({"x": [[""] * 300] * 300}, 413, "limit of 50,000 values"),
    ],
)
def test_json_is_taken_up_to_its_limits(owner, repo, extra, status, error):
    response = owner.send("post", "/api/cards", repo=repo.name, prompt="x", **extra)

    assert response.status_code == status
    assert error in response.json().get("error", "")
    assert Card.objects.exists() == (status == 201)


@pytest.mark.parametrize(
    ("body", "kind", "status", "error"),
    [
        ("a=1&" * 1001, FORM, 400, "at most 1,000 fields"),
        ("prompt=" + "x" * 9_000_000, FORM, 413, "limit of 8 MiB"),
        ("x", "multipart/form-data", 400, "form cannot be read"),
    ],
    ids=["fields", "size", "broken"],
)
def test_a_form_past_its_limits_says_which(owner, body, kind, status, error):
    response = owner.generic("POST", "/app/cards/new", body, kind)

    assert (response.status_code, error in response.text) == (status, True)


def test_a_value_that_the_database_will_not_hold_is_bad_input(owner, monkeypatch):
    def refuse(**fields):
        raise DataError("value too long for type character varying(140)")

    monkeypatch.setattr(editing, "create_card", refuse)
    response = owner.send("post", "/api/cards")

    assert (response.status_code, "too long" in response.json()["error"]) == (400, True)


@pytest.fixture
def two_requests(monkeypatch):
    for rate in (throttling.BY_ADDRESS, throttling.BY_CREDENTIAL):
        monkeypatch.setattr(rate, "burst", 2)
        monkeypatch.setattr(rate, "per_second", 0.001)


def statuses(client, path, **options):
    return [client.get(path, **options).status_code for _ in range(3)]


def test_each_credential_has_its_own_allowance(owner, maintainer, two_requests):
    script = Program(owner.ok("post", "/api/tokens", name="script")["token"])

    assert statuses(script, "/api/session") == [200, 200, 429]
    assert statuses(owner, "/app/inbox") == [200, 429, 429]
    assert statuses(maintainer, "/api/session") == [200, 200, 429]
    assert statuses(Program(OPENCLAW), "/api/openclaw/crabboxes/IS-1")[1:] == [400, 429]
    assert Program(PROVISION).send("post", "/api/provision/interactive").status_code == 200
    refused = script.get("/api/session")
    assert 0 < int(refused["Retry-After"]) <= 1000
    assert "too many requests with this credential" in refused.json()["error"]


def test_strangers_are_counted_by_address_and_shut_nobody_else_out(owner, host, two_requests):
    path = "/api/openclaw/crabboxes/IS-1"

    assert [Program(f"guess-{n}").get(path).status_code for n in range(3)] == [401, 401, 429]
    assert Client().get("/login").has_header("Retry-After")
    assert Client().post("/api/native/v1/auth/device").status_code == 429
    assert statuses(Client(), "/login", REMOTE_ADDR="192.0.2.7") == [200, 200, 429]
    assert statuses(Client(), "/healthz") == [200] * 3
    assert statuses(host, "/internal/sessions/IS-1") == [410] * 3
    assert owner.get("/api/session").status_code == 200


def test_a_person_holds_only_so_many_sockets(owner, maintainer, monkeypatch):
    monkeypatch.setattr(sockets.OPEN_SOCKETS, "limit", 1)

    async def knock(person):
        cookie = f"crabbox_session={person.cookies['crabbox_session'].value}".encode()
        headers = [(b"host", b"localhost"), (b"cookie", cookie)]
        socket = WebsocketCommunicator(application, "/api/live/ws", headers)
        socket.scope["extensions"] = {"websocket.http.response": {}}
        await socket.send_input({"type": "websocket.connect"})
        return socket, await socket.receive_output(30)

    async def story():
        first, _ = await knock(owner)
        _, refusal = await knock(owner)
        assert (refusal["status"], dict(refusal["headers"])[b"Retry-After"]) == (429, b"5")
        await first.disconnect(timeout=30)
        held = [await knock(owner), await knock(maintainer)]
        for socket, answer in held:
            assert answer["type"] == "websocket.accept"
            await socket.disconnect(timeout=30)

    async_to_sync(story)()


def test_an_allowance_comes_back_with_time_and_idle_keys_are_forgotten(monkeypatch):
    class Clock:
        now = 0

        @classmethod
        def monotonic(cls):
            return cls.now

    monkeypatch.setattr(rates, "time", Clock)
    rate = rates.Rate("knocks", per_second=0.5, burst=2)
    rate.spend("a"), rate.spend("a")
    with pytest.raises(TooMany) as refusal:
        rate.spend("a")
    Clock.now += refusal.value.retry_after
    rate.spend("a")
    with pytest.raises(TooMany):
        rate.spend("a")

    for Clock.now in range(10, 5000):
        rate.spend(Clock.now)
    assert len(rate._repaid_at) <= rates.FEWEST_SWEPT


def test_a_reply_is_measured_as_it_is_unpacked(settings):
    class Packed(QuietHandler):
        def do_GET(self):
            body = gzip.compress(b"[]".ljust(int(self.path[1:])), 1)
            self.answer(200, "application/json", body, **{"Content-Encoding": "gzip"})

    with StandIn(Packed) as service:
        settings.GITHUB_API_URL = service.url
        with GitHub("") as github:
            assert github.one("/1000") == []
            with pytest.raises(Unavailable, match="limit of 32 MiB"):
                github.one(f"/{replies.MAX_REPLY + 1}")
