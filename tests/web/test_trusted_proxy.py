from dataclasses import replace

import pytest
from django.core.management import call_command

from admin_policy.models import User
from crabfleet.environment import TrustedProxy

PROXY = TrustedProxy("http://127.0.0.1:8400", "https://fleet.test", "s3cret", "X-Remote-User", "")
VOUCHED = {"Host": "127.0.0.1:8400", "X-Crabfleet-Proxy-Secret": "s3cret", "X-Remote-User": "Ada"}


@pytest.fixture(autouse=True)
def _proxy(settings, _deployment):
    settings.TRUSTED_PROXY, settings.PUBLIC_URL = PROXY, PROXY.public_origin
    settings.PUBLIC_ORIGINS = [PROXY.public_origin]
    call_command("allow", "ada", "Grace@Example.test", "--role=Owner")


def ask(client, path="/api/session", **changes):
    headers = {name: value for name, value in (VOUCHED | changes).items() if value is not None}
    return client.get(path, headers=headers)


@pytest.mark.parametrize("identity", ["Ada", "grace@example.TEST"])
def test_a_vouched_identity_is_signed_in_whatever_else_is_sent(maintainer, identity):
    response = ask(maintainer, **{"X-Remote-User": identity, "Authorization": "Bearer crab_stale"})

    user = response.json()["user"]
    assert (user["subject"], user["role"]) == (f"proxy:{identity.lower()}", "owner")
    assert response.json()["auth"]["trustedProxy"]


@pytest.mark.parametrize(
    "changes",
    [
        {"X-Crabfleet-Proxy-Secret": None},
        {"X-Crabfleet-Proxy-Secret": "wrong"},
        {"X-Crabfleet-Proxy-Secret": ""},
        {"X-Remote-User": None},
        {"X-Remote-User": "ada,grace"},
        {"X-Remote-User": "acme/core"},
        {"X-Remote-User": "a" * 121},
        {"Host": "localhost:8400"},
        {"X-Crabfleet-Proxy-Secret": None, "X-Remote-User": None},
    ],
    ids=str,
)
@pytest.mark.parametrize("path", ["/api/session", "/api/auth", "/app", "/login"])
def test_anything_doubtful_is_refused_even_with_a_good_cookie(owner, changes, path):
    assert ask(owner, path, **changes).status_code == 401


def test_the_health_check_and_the_hosts_door_need_no_identity(client, host):
    backend = {"Host": VOUCHED["Host"]}

    assert client.get("/healthz", headers=backend).status_code == 200
    assert host.get("/internal/sessions/IS-1", headers=backend).status_code == 410


def test_the_headers_are_refused_when_there_is_no_proxy(owner, settings):
    settings.TRUSTED_PROXY = None

    assert owner.get("/api/session", headers={"X-Authenticated-User": "ada"}).status_code == 401


@pytest.mark.parametrize(
    ("origin", "status"),
    [("https://fleet.test:443", 201), ("http://127.0.0.1:8400", 401), (None, 401)],
)
def test_a_write_must_carry_the_public_origin(client, origin, status):
    headers = VOUCHED | ({"Origin": origin} if origin else {})

    assert (
        client.post("/api/tokens", {"name": "x"}, "application/json", headers=headers).status_code
        == status
    )


def test_an_automatic_role_admits_those_with_no_entry(client, settings):
    newcomer = {"X-Remote-User": "linus"}
    assert ask(client, **newcomer).status_code == 403
    assert not User.objects.filter(login="linus").exists()

    settings.TRUSTED_PROXY = replace(PROXY, auto_role="viewer")

    assert [ask(client, **who).json()["user"]["role"] for who in (newcomer, {})] == [
        "viewer",
        "owner",
    ]
