"""Schemathesis writes requests from the OpenAPI document. None may cause a server error."""

import json
from urllib.parse import quote

import pytest
import schemathesis
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from crabfleet.api import api
from sessions import creating, messages
from sessions.services import provision_api, rooms
from tests.support.services import OPENCLAW, PROVISION
from tests.web.conftest import Program

pytestmark = pytest.mark.slow
# The gateway's routes are the same views as people's own.
OPERATIONS = [
    (method.upper(), path)
    for path, methods in api.get_openapi_schema()["paths"].items()
    for method in methods
    if not path.startswith("/api/ssh/") or path == "/api/ssh/auth"
]


@pytest.fixture(scope="module")
def schema():
    return schemathesis.openapi.from_dict(json.loads(json.dumps(api.get_openapi_schema())))


@pytest.fixture
def caller(owner, repo, running, host, settings, monkeypatch):
    """For a path: a client with the right credentials, and an id that exists."""
    monkeypatch.setattr(creating, "wait_for_start", lambda *arguments: None)
    monkeypatch.setattr(provision_api, "START_SECONDS", 0)
    monkeypatch.setattr(rooms, "STOP_SECONDS", 0)
    monkeypatch.setattr(messages, "SECONDS", 0)
    card, session = running()
    service, work = Program(OPENCLAW), {"repo": "acme/demo", "owner": "owner"}
    room = service.ok("post", "/api/openclaw/crabboxes", **work)["session"]["id"]
    job = service.ok("post", "/api/openclaw/action-sessions", workKey="k", workKind="k", **work)
    runner = job["session"]["id"]
    callers = {
        "/api/cards": (owner, card),
        "/api/agent": (Program(job["agentToken"], x_crabfleet_session_id=runner), runner),
        "/api/openclaw": (Program(OPENCLAW, x_crabfleet_root_session_id=room), room),
        "/api/provision": (Program(PROVISION), "box"),
        "/api/ssh": (Program(settings.SSH_GATEWAY_TOKEN), ""),
        "/api/": (owner, session),
    }
    return lambda path: next(each for prefix, each in callers.items() if path.startswith(prefix))


@pytest.mark.parametrize("share", range(4))
def test_no_request_causes_a_server_error(schema, caller, share):
    for method, path in OPERATIONS[share::4]:
        if path != "/api/logout":
            try_operation(schema[path][method], *caller(path))


def try_operation(operation, client, known_id):
    cases = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @settings(
        max_examples=20,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(cases), st.sampled_from([True, True, False]))
    def attempt(case, plausible):
        parts, body = dict(case.path_parameters or {}), case.body
        if plausible:  # Else nearly every request would end at "not found".
            parts |= dict.fromkeys(parts.keys() & {"key", "root"}, known_id)
            if isinstance(body, dict):
                body = body | {"owner": "owner"} | ({"repo": "acme/demo"} if "repo" in body else {})
        if isinstance(body, dict):  # Nothing is to be cloned from an invented address.
            body = {**body, "cloneUrl": "/nowhere"} if "/admin/" in operation.path else body
        url = operation.path.format(
            **{name: quote(str(part), safe="%") for name, part in parts.items()}
        )
        content = json.dumps(body) if isinstance(body, dict | list | str | int | float) else ""
        query = {name: str(value) for name, value in (case.query or {}).items()}
        with transaction.atomic():
            response = client.generic(
                operation.method.upper(), url, content, "application/json", query_params=query
            )
            transaction.set_rollback(True)
        assert response.status_code != 500, (url, body)

    attempt()
