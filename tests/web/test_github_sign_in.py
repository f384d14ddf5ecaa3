import uuid
from urllib.parse import parse_qs, urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from admin_policy.models import AllowEntry, Credential, User
from admin_policy.tasks import check_memberships
from tests.support.github import Account, GitHub

JSON = "application/json"


@pytest.fixture
def github(settings, tmp_path):
    with GitHub(tmp_path) as api:
        settings.GITHUB_SERVER_URL = settings.GITHUB_API_URL = api.url
        yield api


@pytest.fixture
def sign_in(github):
    """Goes to GitHub and back. Gives the browser, with the last response as `arrived`."""

    def sign_in(account, client=None, leaving=None):
        client = client or Client()
        token = f"gho_{uuid.uuid4().hex}"
        github.accounts[token] = account
        leaving = leaving or client.get("/login/github?next=/app/fleet")
        state = parse_qs(urlsplit(leaving["Location"]).query)["state"][0]
        client.arrived = client.get("/auth/github/callback", {"code": token, "state": state})
        return client

    return sign_in


@pytest.fixture
def allow(owner):
    return lambda value, role="maintainer": owner.ok(
        "post", "/api/admin/allow", value=value, role=role
    )


def role_of(client):
    response = client.get("/api/session")
    return response.json()["user"]["role"] if response.status_code == 200 else response.status_code


def fifteen_minutes_later():
    User.objects.exclude(github_check_due_at=None).update(github_check_due_at=timezone.now())
    check_memberships()


def test_an_allowed_login_signs_in_and_its_token_is_encrypted(sign_in, allow, github):
    allow("ADA")

    ada = sign_in(Account(7, "Ada", "Ada Lovelace", emails={"Ada@Example.test": True}))

    assert ada.arrived["Location"] == "/app/fleet"
    user = ada.get("/api/session").json()["user"]
    assert [user[name] for name in ("subject", "login", "name", "email", "role")] == [
        "github:7",
        "Ada",
        "Ada Lovelace",
        "ada@example.test",
        "maintainer",
    ]
    assert next(reversed(github.accounts)) not in str(list(User.objects.values()))


def test_a_stranger_is_told_so_and_nothing_is_kept(sign_in):
    stranger = sign_in(Account(8, "mallory"))

    assert (stranger.arrived.status_code, role_of(stranger)) == (403, 401)
    assert "@mallory is not on the allowlist" in stranger.arrived.text
    assert not User.objects.exists()


def test_a_callback_that_this_browser_did_not_begin_is_refused(client, github, allow):
    allow("ada")
    github.accounts["code"] = Account(7, "ada")

    assert (
        client.get("/auth/github/callback", {"code": "code", "state": "forged"}).status_code == 401
    )
    assert role_of(client) == 401


def test_the_exchange_begins_and_ends_at_the_redirect_uri(client, github, settings):
    settings.GITHUB_REDIRECT_URI = "https://fleet.test/auth/github/callback"
    settings.ALLOWED_HOSTS = ["*"]

    assert client.get("/login/github")["Location"].startswith("https://fleet.test/login/github")
    leaving = urlsplit(client.get("/login/github", headers={"Host": "fleet.test:443"})["Location"])
    query = parse_qs(leaving.query)
    assert (leaving.path, query["redirect_uri"]) == (
        "/login/oauth/authorize",
        [settings.GITHUB_REDIRECT_URI],
    )
    assert {"read:user", "read:org", "repo"} <= set(query["scope"][0].split())


@pytest.mark.parametrize(
    ("orgs", "role"), [({"acme": "active"}, "maintainer"), ({"acme": "pending"}, 401), ({}, 401)]
)
def test_the_organisation_is_needed_as_well_as_the_allowlist(sign_in, allow, settings, orgs, role):
    allow("ada")
    settings.GITHUB_ORG = "Acme"

    assert role_of(sign_in(Account(7, "ada", orgs=orgs))) == role


def test_only_a_verified_email_counts(sign_in, allow):
    allow("ada@example.test")
    allow("public@example.test")

    assert role_of(sign_in(Account(8, "mallory", emails={"ada@example.test": False}))) == 401
    assert (
        role_of(
            sign_in(
                Account(7, "ada", emails={"other@example.test": True, "ada@example.test": True})
            )
        )
        == "maintainer"
    )


def test_teams_are_read_to_the_last_page_and_the_strongest_entry_wins(sign_in, allow):
    allow("ada", "viewer")
    allow("@acme/team-249", "owner")

    ada = sign_in(Account(7, "ada", teams=[f"Acme/team-{number}" for number in range(250)]))

    assert role_of(ada) == "owner"


def test_a_login_that_passes_to_another_account_inherits_nothing(sign_in, allow, repo):
    allow("ada", "owner")
    allow("@acme/everyone", "viewer")
    first = sign_in(Account(7, "ada"))
    first.post("/api/cards", {"repo": "acme/demo", "prompt": "Private"}, JSON)

    assert role_of(sign_in(Account(666, "ada"))) == 401
    second = sign_in(Account(666, "ada", teams=["acme/everyone"]))

    assert (role_of(second), second.get("/api/cards").json()["cards"]) == ("viewer", [])
    renamed = sign_in(Account(7, "ada-lovelace"))
    assert (role_of(renamed), len(renamed.get("/api/cards").json()["cards"])) == ("owner", 1)


def test_an_entry_follows_a_rename_and_frees_the_old_login(sign_in, allow):
    allow("bob", "viewer")
    account = Account(7, "bob")
    first = sign_in(account)
    account.login = "robert"
    fifteen_minutes_later()

    allow("bob", "owner")

    assert (role_of(first), role_of(sign_in(Account(8, "bob")))) == ("viewer", "owner")
    assert AllowEntry.objects.get(account__subject="github:7").value == "@robert"


def test_trouble_during_the_exchange_is_no_failed_sign_in(sign_in, allow, github):
    allow("ada")
    github.trouble = ("/access_token", 503, "text/html", b"Unicorn!", {})

    assert {sign_in(Account(7, "ada")).arrived.status_code for _ in range(11)} == {503}


@pytest.mark.parametrize("setting", ["GITHUB_ORG", "ENCRYPTION_KEY"])
def test_a_changed_setting_holds_people_back_but_destroys_nothing(member, settings, setting):
    account, browser, script = member
    account.orgs["another"] = "active"
    before = getattr(settings, setting)

    setattr(settings, setting, "another")
    if setting == "ENCRYPTION_KEY":
        fifteen_minutes_later()
    assert role_of(script) == 401
    if setting == "ENCRYPTION_KEY":
        settings.ENCRYPTION_KEY = before
        fifteen_minutes_later()
    check_memberships()

    assert [role_of(browser), role_of(script)] == ["maintainer"] * 2


@pytest.fixture
def member(sign_in, allow, settings, github):
    allow("@acme/core")
    settings.GITHUB_ORG = "acme"
    account = Account(7, "ada", orgs={"acme": "active"}, teams=["acme/core"])
    client = sign_in(account)
    secret = client.post("/api/tokens", {"name": "script"}, JSON).json()["token"]
    return account, client, Client(headers={"Authorization": f"Bearer {secret}"})


@pytest.mark.parametrize("loss", ["orgs", "teams", "token"])
def test_lost_membership_ends_sign_ins_and_tokens_at_the_next_check(member, github, loss):
    account, browser, script = member
    (github.accounts if loss == "token" else getattr(account, loss)).clear()

    check_memberships()
    assert role_of(browser) == "maintainer"
    fifteen_minutes_later()

    assert [role_of(browser), role_of(browser), role_of(script)] == [403, 401, 401]


@pytest.mark.parametrize(
    "trouble",
    [
        ("/user", 503, "text/html", b"Unicorn!", {}),
        ("/memberships", 502, JSON, b"{}", {}),
        ("/memberships", 403, JSON, b"{}", {"X-RateLimit-Remaining": "0"}),
        (
            "/memberships",
            403,
            JSON,
            b'{"message": "You have exceeded a secondary rate limit."}',
            {},
        ),
        ("/memberships", 404, "text/html", b"No such upstream", {}),
        ("/teams", 429, JSON, b"{}", {}),
        ("/teams", 200, JSON, b"[{", {}),
    ],
    ids=str,
)
def test_an_outage_is_not_lost_membership(member, github, sign_in, trouble):
    account, browser, script = member
    github.trouble = trouble

    fifteen_minutes_later()
    newcomer = sign_in(account)

    assert [role_of(browser), role_of(script)] == ["maintainer"] * 2
    assert (newcomer.arrived.status_code, "GitHub is not answering" in newcomer.arrived.text) == (
        503,
        True,
    )


def test_the_bootstrap_user_hands_its_work_to_its_github_identity(sign_in, settings, repo, host):
    client = Client()
    client.post("/api/login/token", {"token": settings.DATA_DIR.bootstrap_token()}, JSON)
    client.post("/app/settings", {"action": "save_key", "key": "sk-personal"})
    client.post("/api/cards", {"repo": "acme/demo", "prompt": "Early work"}, JSON)
    session = client.post("/api/interactive-sessions", {"repo": "acme/demo"}, JSON).json()[
        "session"
    ]["id"]
    secret = client.post("/api/tokens", {"name": "script"}, JSON).json()["token"]

    sign_in(Account(7, "Ada"), client, leaving=client.post("/app/settings/hand-over"))

    state = Client().get("/api/state", headers={"Authorization": f"Bearer {secret}"}).json()
    assert (role_of(client), state["user"]["subject"]) == ("owner", "github:7")
    assert [each["owner"] for each in state["cards"] + state["interactiveSessions"]] == [
        "Ada",
        "Ada",
    ]
    assert Credential.objects.get().owner == AllowEntry.objects.get(value="@ada").account
    assert host.order(session).json()["egress"]["models"]["openai"]["key"] == "sk-personal"


def test_an_ordinary_sign_in_from_the_bootstrap_users_browser_takes_nothing(sign_in, settings):
    client = Client()
    client.post("/api/login/token", {"token": settings.DATA_DIR.bootstrap_token()}, JSON)

    assert sign_in(Account(8, "mallory"), client).arrived.status_code == 403
