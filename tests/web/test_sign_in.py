import pytest

from admin_policy.models import Role
from tests.web.conftest import Person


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


def test_nobody_sees_anothers_card_or_session_not_even_an_owner(owner, maintainer, host, running):
    card, session = running(maintainer)
    host.end(session)

    for path in [
        f"/api/cards/{card}",
        f"/api/cards/{card}/runs",
        f"/app/cards/{card}",
        f"/app/cards/{card}/edit",
        *(f"/api/interactive-sessions/{session}{rest}" for rest in ("", "/logs", "/transcript")),
        *(f"/app/sessions/{session}{rest}" for rest in ("", "/screen", "/diff/from/0")),
    ]:
        assert (maintainer.get(path).status_code, owner.get(path).status_code) == (200, 404), path
    for path in ("/api/state", "/api/cards", "/api/interactive-sessions", "/app", "/app/fleet"):
        assert b"-101" in maintainer.get(path).content
        assert b"-101" not in owner.get(path).content
    assert owner.send("post", f"/api/cards/{card}/actions", action="retry").json() == {
        "error": "card not found"
    }


def test_roles_limit_what_people_can_change(maintainer, repo):
    viewer = Person("viewer", Role.VIEWER)

    assert viewer.send("post", "/api/cards", repo="acme/demo", prompt="x").status_code == 403
    assert viewer.send("post", "/api/interactive-sessions", repo="acme/demo").status_code == 403
    assert maintainer.send("put", "/api/admin/policy", cap=3).status_code == 403
    assert maintainer.send("post", "/api/admin/repos", repo="/").status_code == 403
    assert maintainer.delete("/api/admin/repos/acme/demo").status_code == 403


def test_only_the_host_can_read_an_order(owner, host, running):
    _, session = running()

    assert host.order(session).json()["egress"]["model_key"] == "sk-test"
    assert owner.get(f"/internal/sessions/{session}").status_code == 404
