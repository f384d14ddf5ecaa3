import json
import re

import pytest
from django.core.management import call_command
from django.test import Client
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.mark.parametrize("path", ["/api/state", "/api/cards/CY-1", "/api/nothing", "/api/cards/"])
def test_every_reply_is_uncached_json(owner, path):
    response = owner.get(path)

    assert response["Content-Type"] == "application/json; charset=utf-8"
    assert response["Cache-Control"] == "no-store"
    assert response["X-Content-Type-Options"] == "nosniff"
    assert response["Referrer-Policy"] == "no-referrer"
    assert response.status_code == 200 or list(response.json()) == ["error"]


def test_a_wrong_method_is_a_json_error(owner):
    response = owner.delete("/api/state")

    assert (response.status_code, response.json()) == (405, {"error": "method not allowed"})


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"{", "invalid json"),
        (b"\xff\xfe\xfa", "invalid json"),
        (b'{"prompt": NaN}', "invalid json"),
        (b"[" * 100_000, "invalid json"),
        (b"[]", "invalid json: the body must be an object"),
        (b'{"x": -0}', "invalid json: a number is outside the range of safe integers"),
        (
            b'{"x": [9007199254740992]}',
            "invalid json: a number is outside the range of safe integers",
        ),
        (b'{"prompt": 7}', "prompt: input should be a valid string"),
        (
            b'{"prompt": "a\\u0000b"}',
            "prompt holds a NUL or half a surrogate pair, which is not text",
        ),
        (b"{}", "prompt is required"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_named(owner, body, error):
    response = owner.post("/api/cards", body, content_type="application/json")

    assert (response.status_code, response.json()) == (400, {"error": error})


def test_an_oversized_body_names_the_limit(owner):
    response = owner.send("post", "/api/cards", prompt="x" * 9_000_000)

    assert response.status_code == 413
    assert "8 MiB" in response.json()["error"]


@settings(
    max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(data=st.data())
def test_no_value_in_any_field_is_a_server_error(owner, repo, data):
    card, session = owner.write_card(), owner.open_session()["id"]
    method, path, valid, others = data.draw(
        st.sampled_from(
            [
                (
                    "post",
                    "/api/cards",
                    {"repo": "acme/demo", "prompt": "x"},
                    "title branch source runtime policy agent mode schedule dependsOn",
                ),
                ("patch", f"/api/cards/{card}", {}, "title prompt repo branch policy"),
                ("post", f"/api/cards/{card}/actions", {"action": "move"}, "lane message commit"),
                (
                    "post",
                    "/api/interactive-sessions",
                    {"repo": "acme/demo"},
                    "branch command prompt purpose runtime profile parentSessionId",
                ),
                ("post", f"/api/interactive-sessions/{session}/summary", {}, "purpose summary"),
                ("put", "/api/admin/policy", {}, "cap retention merge"),
                ("post", "/api/login/token", {}, "token"),
            ]
        )
    )
    field = data.draw(st.sampled_from([*valid, *others.split()]))
    body = json.dumps(
        valid | {field: data.draw(JSON_VALUES | st.sampled_from(["\ud800", "²", "9" * 5000]))}
    )

    assert getattr(owner, method)(path, body, content_type="application/json").status_code < 500


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 201),
        ({"Origin": "http://testserver", "Sec-Fetch-Site": "same-origin"}, 201),
        ({"Origin": "http://TestServer:80"}, 201),
        ({"Origin": "http://testserver:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_a_write_with_our_cookie_must_come_from_our_origin(owner, repo, headers, status):
    body = {"repo": "acme/demo", "prompt": "x"}

    assert owner.post("/api/cards", body, "application/json", headers=headers).status_code == status


def test_forms_need_djangos_token(owner, repo):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(owner.user)

    assert strict.post("/app/cards/new", {"repo": "acme/demo", "prompt": "x"}).status_code == 403


def test_openapi_describes_every_route_as_it_answers(owner, repo):
    document = owner.get("/api/openapi.json").json()
    card = owner.card(owner.write_card())

    assert {"/api/state", "/api/cards/{key}/actions", "/api/admin/policy"} <= set(document["paths"])
    described = document["components"]["schemas"]["CardOut"]["properties"]
    assert set(described) == set(card)
    assert described["createdAt"]["type"] == "integer"
    assert not re.search(r'"[a-z]+_[a-z_]+":', json.dumps(document["components"]))


def test_the_models_and_their_migrations_agree():
    call_command("makemigrations", "--check", "--dry-run")
