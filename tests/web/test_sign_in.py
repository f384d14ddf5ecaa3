from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from admin_policy.models import ApiToken, FailedSignIn


@pytest.fixture
def token(settings):
    return settings.DATA_DIR.bootstrap_token()


def test_the_bootstrap_token_signs_in_the_owner_until_sign_out(client, token):
    assert client.get("/api/session").json() == {"error": "unauthorized"}

    response = client.post("/api/login/token", {"token": f" {token}\n"}, "application/json")

    assert response.json()["user"] == {
        "subject": "bootstrap:owner",
        "login": "bootstrap",
        "email": None,
        "name": None,
        "role": "owner",
        "allowed": True,
        "teams": [],
    }
    cookie = response.cookies["crabbox_session"]
    assert (cookie["httponly"], cookie["samesite"], cookie["path"]) == (True, "Lax", "/")
    assert client.get("/admin/").status_code == 200
    assert client.post("/api/logout").json() == {"ok": True}
    assert client.get("/api/session").status_code == 401


@pytest.mark.parametrize("wrong", ["", "guess", "é"])
def test_a_wrong_token_is_refused(client, wrong):
    response = client.post("/api/login/token", {"token": wrong}, "application/json")

    assert (response.status_code, response.json()) == (401, {"error": "invalid token"})


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/app/fleet", "/app/fleet"),
        ("https://elsewhere.test/", "/app"),
        ("//elsewhere.test", "/app"),
        ("fleet", "/app"),
    ],
)
def test_the_form_takes_the_whole_link_and_goes_on_only_within_the_site(
    client, token, wanted, reached
):
    response = client.post(f"/login?next={wanted}", {"token": f"http://x/login#token={token}"})

    assert response["Location"] == reached


def test_admin_uses_the_same_sign_in_and_is_for_owners(client, maintainer):
    assert client.get("/admin/", follow=True).redirect_chain[-1][0] == "/login?next=/admin/"
    assert maintainer.get("/admin/", follow=True).status_code == 403


def test_failed_sign_ins_are_limited_for_each_address(client, token, settings):
    settings.PUBLIC_URL = "https://fleet.test"

    def attempt(guess, forwarded_for):
        headers = {"X-Forwarded-For": forwarded_for}
        return client.post(
            "/api/login/token", {"token": guess}, "application/json", headers=headers
        ).status_code

    # The first address is the client's own claim; the proxy added the last.
    assert [attempt("guess", f"10.0.0.{n}, 192.0.2.1") for n in range(11)] == [401] * 10 + [429]
    assert attempt(token, "192.0.2.1") == 429
    assert (
        client.post(
            "/login", {"token": token}, headers={"X-Forwarded-For": "192.0.2.1"}
        ).status_code
        == 429
    )
    assert attempt(token, "192.0.2.2") == 200
    FailedSignIn.objects.update(created_at=timezone.now() - timedelta(minutes=11))
    assert attempt(token, "192.0.2.1") == 200


def test_a_new_bootstrap_token_ends_its_sign_ins_and_tokens_but_keeps_its_work(settings, repo):
    def sign_in():
        client = Client()
        client.post(
            "/api/login/token", {"token": settings.DATA_DIR.bootstrap_token()}, "application/json"
        )
        return client

    before = sign_in()
    before.post("/api/cards", {"repo": "acme/demo", "prompt": "Mine"}, "application/json")
    secret = before.post("/api/tokens", {"name": "script"}, "application/json").json()["token"]

    settings.DATA_DIR.replace_secret("bootstrap-token", "rotated")

    assert before.get("/api/cards").status_code == 401
    assert (
        Client().get("/api/cards", headers={"Authorization": f"Bearer {secret}"}).status_code == 401
    )
    assert [card["prompt"] for card in sign_in().get("/api/cards").json()["cards"]] == ["Mine"]


def test_development_login_is_for_localhost_when_it_is_switched_on(settings):
    local = Client(headers={"Host": "localhost:8400"})

    def sign_in(**options):
        return local.post(
            "/api/login/dev",
            {"id": "Ada", "name": "Ada L", "role": "viewer"},
            "application/json",
            **options,
        )

    assert sign_in().status_code == 404
    settings.DEV_LOGIN = True
    assert sign_in(headers={"Host": "testserver"}).status_code == 404
    assert sign_in(headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 404
    assert sign_in(REMOTE_ADDR="192.0.2.1").status_code == 404
    user = sign_in().json()["user"]
    assert (user["subject"], user["name"], user["role"]) == ("dev:ada", "Ada L", "viewer")
    assert local.get("/api/session").json()["auth"]["devIdentity"]
    settings.DEV_LOGIN = False
    assert local.get("/api/session").status_code == 403


def test_a_personal_token_is_hashed_works_for_pages_and_can_be_revoked(maintainer, owner, repo):
    issued = maintainer.ok("post", "/api/tokens", name="laptop")
    script = Client(headers={"Authorization": f"bearer  {issued['token']}"})
    card = {"repo": "acme/demo", "prompt": "x"}

    assert (
        issued["token"]
        not in str(list(ApiToken.objects.values())) + maintainer.get("/api/tokens").text
    )
    assert script.get("/api/session").json()["user"]["login"] == "maintainer"
    assert script.get("/app/fleet").status_code == 200
    assert script.post("/api/cards", card, "application/json").status_code == 201
    assert (
        script.post(
            "/api/cards", card, "application/json", headers={"Origin": "https://elsewhere.test"}
        ).status_code
        == 403
    )
    assert owner.delete(f"/api/tokens/{issued['id']}").status_code == 404
    maintainer.ok("delete", f"/api/tokens/{issued['id']}")
    assert [script.get("/api/session").status_code for _ in range(11)] == [401] * 10 + [429]


def test_another_services_bearer_does_not_hide_the_cookie(owner):
    assert (
        owner.get("/api/session", headers={"Authorization": "Bearer eyJhbGciOi"}).status_code == 200
    )


def test_only_the_host_can_read_an_order(owner, host, running):
    _, session = running()

    assert host.order(session).json()["egress"]["models"]["openai"]["key"] == "sk-test"
    assert owner.get(f"/internal/sessions/{session}").status_code == 404
