import json
import re

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, is_valid_path, resolve
from django.utils import timezone

from admin_policy.models import Role
from cards import actions as card_actions
from cards.models import Card
from crabfleet import urls
from crabfleet.api import api
from sessions import archive, commands, creating
from sessions.models import Chapter, Checkpoint, Grant, Session
from tests import access_table as table
from tests.support.repos import PNG
from tests.web.conftest import Person, Program

ROLES = {"viewer": Role.VIEWER, "admin": Role.OWNER}
PRIVATE_TEXT = "the owner's own words"


@pytest.fixture
def owner():
    return Person("admin", Role.OWNER)


@pytest.fixture
def world(owner, host, repo, monkeypatch):
    """The cast as clients, and what fills the table's paths."""
    monkeypatch.setattr(creating, "wait_for_start", lambda *arguments: None)
    cast = {name: Person(name, ROLES.get(name, Role.MAINTAINER)) for name in table.CAST[:5]}
    cast |= {"admin": owner, "link": Client(), "anonymous": Client()}
    author = cast["owner"]
    author.ok("post", "/api/tokens", name="the first")
    card = author.act(author.write_card(PRIVATE_TEXT), "start")
    author.post(f"/api/cards/{card['id']}/images", PNG, "image/png")
    draft = {"owner": author.user, "path": "a.txt", "line": 1, "removed": False}
    Card.objects.get().comments.create(**draft)
    names = {"card": card["id"], "viewer": cast["viewer"].user.subject}
    tokens = {}
    for name in ("shell", "ended"):
        names[name] = key = author.open_session(command="bash", prompt=PRIVATE_TEXT)["id"]
        host.beat(key)
        path = f"/api/interactive-sessions/{key}"
        for guest, role in {
            "controller": "controller",
            "viewer": "viewer",
            "lapsed": "controller",
        }.items():
            author.ok("post", f"{path}/grants", principal=guest, role=role)
        tokens[name] = author.ok("post", f"{path}/actions", action="share_link")[
            "shareUrl"
        ].partition("=")[2]
    host.record(names["ended"], PRIVATE_TEXT)
    host.end(names["ended"])
    archive.refresh_archives()
    Checkpoint.objects.create(session_id=Session.pk_for(names["shell"]), stored_as="x", size=1)
    names["chapter"] = Chapter.objects.get().pk
    author.user.desktop_hosts.create(key="studio", name=PRIVATE_TEXT)
    author.user.saved_desktops.create(pk=1, name=PRIVATE_TEXT, address="127.0.0.1:5900")
    Grant.objects.filter(user__login="lapsed").update(expires_at=timezone.now())
    return cast, names, tokens


def verdict(response):
    if response.status_code == 302 and response["Location"].startswith("/login?next="):
        return "S"
    assert response.status_code != 500
    return {401: "S", 403: "F", 404: "N"}.get(response.status_code, "Y")


def try_as_everyone(world, method, path, body=None):
    cast, names, tokens = world
    body = {
        name: value.format(**names) if isinstance(value, str) else value
        for name, value in (body or {}).items()
    }
    verdicts = ""
    for who in table.CAST:
        client = Client()
        client.cookies.load({name: cookie.value for name, cookie in cast[who].cookies.items()})
        url = path.format(**names)
        if who == "link":
            url += "&" if "?" in url else "?"
            url += f"token={tokens['ended' if '{ended}' in path else 'shell']}"
        with transaction.atomic():
            if path.startswith("/api/"):
                response = client.generic(method, url, json.dumps(body), "application/json")
            elif method == "POST":
                response = client.post(url, body)
            else:
                response = client.get(url)
                if response.get("Location", "").startswith("/admin/login/"):
                    response = client.get(response["Location"])
            transaction.set_rollback(True)
        verdicts += verdict(response)
        if who in ("lapsed", "stranger", "admin", "anonymous"):
            assert "own words" not in response.text, (who, path)
        if "html" in response.get("Content-Type", ""):
            assert "default-src 'self'" in response["Content-Security-Policy"], path
    return verdicts


def route_of(path):
    return resolve(re.sub(r"\{\w+\}", "1", path.partition("?")[0])).route


OPERATIONS = [
    (method.upper(), path)
    for path, methods in api.get_openapi_schema()["paths"].items()
    for method in methods
]
WRITTEN_OUT = {(method, route_of(path)) for method, path, *_ in table.ROUTES}
ROWS = table.ROUTES + [
    (method, re.sub(r"\{\w+\}", "1", path), "SSSSSSSS")
    for method, path in OPERATIONS
    if path.startswith(table.FOR_PROGRAMS) and (method, route_of(path)) not in WRITTEN_OUT
]


def test_a_linked_key_has_its_owners_rights_and_no_more(world, settings):
    cast, names, _ = world
    served = {(method, route_of(path)) for method, path in OPERATIONS}
    rows = [
        (method, mirrored, expected, body[0] if body else {})
        for method, path, expected, *body in table.ROUTES
        if (mirrored := path.replace("/api/", "/api/ssh/", 1)) != path
        and is_valid_path(mirrored.partition("?")[0].format(**names))
        and (method, route_of(mirrored)) in served
        and mirrored != "/api/ssh/auth"
    ]
    assert len(rows) > 60
    for position, who in enumerate(table.CAST[:6]):
        user = cast[who].user
        user.ssh_keys.create(fingerprint=who, issued_under=user.get_session_auth_hash())
        gateway = Program(settings.SSH_GATEWAY_TOKEN, x_crabfleet_ssh_fingerprint=who)
        for method, path, expected, body in rows:
            content = json.dumps(body).replace("{shell}", names["shell"])
            with transaction.atomic():
                response = gateway.generic(
                    method, path.format(**names), content, "application/json"
                )
                transaction.set_rollback(True)
            assert verdict(response) == expected[position], (who, method, path, body)


@pytest.mark.timeout(600)
def test_every_row_holds(world):
    wrong = [
        (method, path, body, f"expected {expected}", found)
        for method, path, expected, *body in ROWS
        if (found := try_as_everyone(world, method, path, *body)) != expected
    ]

    assert wrong == []


def routes(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


def test_every_admin_page_is_shut_to_all_but_owners(world):
    paths = {
        "/" + re.sub(r"<[^>]+>", "1", route)
        for route in routes(urls.urlpatterns)
        if route.startswith("admin/") and "(?P" not in route
    }
    admin = table.CAST.index("admin")

    assert len(paths) > 40
    for path in paths - {"/admin/logout/"}:
        found = try_as_everyone(world, "GET", path)
        assert found[:admin] + found[admin + 1 :] == table.ADMIN_PAGES.replace("Y", ""), path
    assert try_as_everyone(world, "GET", "/admin/") == table.ADMIN_PAGES


def test_every_route_socket_and_action_has_a_row():
    covered = {(method, route_of(path)) for method, path, *_ in ROWS}
    operations = {(method, route_of(path)) for method, path in OPERATIONS}

    assert {route for route in routes(urls.urlpatterns) if not route.startswith("admin/")} == {
        route for _, route in covered
    }
    assert operations <= covered
    assert set(routes(urls.websocket_urlpatterns)) == set(table.SOCKETS)
    assert set(commands.ACTIONS) == set(table.SESSION_ACTIONS)
    assert set(card_actions.ACTIONS) <= set(table.CARD_ACTIONS)
