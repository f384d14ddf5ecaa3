"""A team behind a real nginx, with HTTPS and a sub-path, signing in through `emulate`."""

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus

from tests.support.browser import expect_terminal, terminal_text
from tests.support.programs import documented_nginx, emulated_github, free_port
from tests.support.server import Server
from tests.support.terminal import EVENT, Terminal

pytestmark = pytest.mark.slow

IDLE_LIMIT = 14
NAME = "<img src=x> Bob\x1b[31m"
USERS = [{"login": "alice", "name": "Alice"}, {"login": "bob", "name": NAME}, {"login": "mallory"}]


@pytest.fixture
def site(tmp_path):
    """The server, with `url` at nginx. Alice and Bob are in acme, and Bob is in its core team."""
    port = free_port()
    url = f"https://localhost:{port}/fleet"
    with emulated_github(
        tmp_path, f"{url}/auth/github/callback", USERS, ["alice", "bob"]
    ) as github:
        api = httpx.Client(
            base_url=github["GITHUB_API_URL"],
            headers={"Authorization": "Bearer org-admin"},
            trust_env=False,
        )
        api.post("/orgs/acme/teams", json={"name": "core"}).raise_for_status()
        api.put("/orgs/acme/teams/core/memberships/bob", json={}).raise_for_status()
        settings = {
            "CRABFLEET_CANONICAL_URL": url,
            "GITHUB_ORG": "acme",
            "CRABFLEET_LABEL": "Acme <Fleet>",
        }
        with (
            Server(tmp_path, port=free_port(), **github, **settings) as server,
            documented_nginx(tmp_path, port, server.port, IDLE_LIMIT),
        ):
            yield server


def choose_on_github(page, login):
    page.locator("button", has_text=login).click()


def sign_in(page, url, login):
    page.goto(url)
    page.get_by_role("link", name="Sign in with GitHub").click()
    choose_on_github(page, login)


def test_two_people_share_a_terminal(site, new_page, source):
    alice, bob, mallory, visitor = (new_page() for _ in range(4))
    strays, dropped = [], []
    for page in (alice, bob, visitor):
        page.on(
            "request",
            lambda each: (
                each.url.startswith("https:")
                and not each.url.startswith(f"{site.url}/")
                and strays.append(each.url)
            ),
        )
    bob.on("websocket", lambda socket: socket.on("close", lambda: dropped.append(socket.url)))
    site.enable(source)

    # The bootstrap user opens a shell, then becomes Alice and lets her team in.
    alice.goto(site.link)
    expect(alice).to_have_title("Board · Acme <Fleet>")
    alice.get_by_role("link", name="New crabbox").click()
    alice.get_by_role("button", name="Open crabbox").click()
    expect_terminal(alice, "/workspace $")
    session_url = alice.url
    alice.goto(f"{site.url}/app/settings")
    alice.get_by_role("button", name="Hand over").click()
    choose_on_github(alice, "alice")
    expect(alice.locator(".toast")).to_contain_text("now belongs to alice")
    alice.goto(f"{site.url}/admin/admin_policy/allowentry/add/")
    alice.get_by_label("Entries").fill("Acme/Core\nmallory")
    alice.get_by_role("button", name="Save", exact=True).click()
    expect(alice.get_by_text("Allowed 2")).to_be_visible()

    sign_in(mallory, f"{site.url}/", "mallory")
    expect(mallory.locator("h1")).to_have_text("@mallory is not an active member of acme")
    sign_in(bob, session_url, "bob")
    expect(bob.locator("h1")).to_have_text("Interactive session not found")
    bob.goto(f"{site.url}/app/fleet")

    alice.goto(session_url)
    alice.get_by_role("link", name="Share").click()
    alice.get_by_label("Person").fill("Bob")
    alice.get_by_role("button", name="Invite").click()
    expect(alice.get_by_text("can watch for")).to_be_visible()
    alice.get_by_role("button", name="Create link").click()
    visitor.goto(alice.get_by_label("The link").input_value())
    alice.get_by_role("button", name="Close").click()
    bob.locator("section", has_text="alice").get_by_role("link").click()
    expect(bob.get_by_text("Watching · read-only")).to_be_visible()
    expect(alice.get_by_label("Watching now").locator("li")).to_have_text(
        ["<img src=x> Bob", "Alice", "1 by link"]
    )

    # Longer than nginx lets a socket be idle.
    dropped.clear()
    bob.wait_for_timeout((IDLE_LIMIT + 2) * 1000)
    assert dropped == []

    bob.locator("crab-terminal").click()
    bob.keyboard.type("ignored")
    alice.locator("crab-terminal").click()
    alice.keyboard.type("echo from-$((1 + 1))\n")
    expect(bob.get_by_label("Watching now")).to_contain_text("Alice is typing")
    for page in (bob, visitor):
        expect_terminal(page, "from-2")
    assert "ignored" not in terminal_text(alice)

    bob.get_by_role("button", name="Request control").click()
    alice.get_by_role("button", name="Approve").click()
    bob.locator("crab-terminal[typing]").click()
    bob.keyboard.type("echo from-$((2 + 1))\n")
    expect_terminal(alice, "from-3")
    alice.get_by_role("button", name="Revoke control").click()
    expect(bob.get_by_text("Watching · read-only")).to_be_visible()

    alice.get_by_role("link", name="Share").click()
    alice.get_by_role("button", name="Turn off").click()
    expect(visitor.get_by_text("Terminal share revoked")).to_be_visible()
    alice.evaluate("fetch('/fleet/api/admin/allow/@acme/core', {method: 'DELETE'})")
    expect(bob.locator("crab-terminal")).to_have_count(0)
    assert bob.request.get(f"{site.url}/api/session").status == 401

    assert strays == []
    assert {(each["path"], each["secure"]) for each in alice.context.cookies(site.url + "/")} == {
        ("/fleet", True)
    }
    assert "Traceback" not in site.logs()


def test_the_origin_check_allows_for_a_proxy_that_adds_the_default_port(tmp_path):
    with Server(tmp_path, port=free_port(), CRABFLEET_CANONICAL_URL="https://f.test") as server:
        forwarded = {"X-Forwarded-Host": "f.test:443", "X-Forwarded-Proto": "https"}
        csrf = server.api.get("/login").cookies["crabbox_csrf"]

        def post_form(origin):
            headers = forwarded | {"Origin": origin, "Cookie": f"crabbox_csrf={csrf}"}
            return server.api.post(
                "/login", data={"token": server.token, "csrfmiddlewaretoken": csrf}, headers=headers
            ).status_code

        def open_socket(origin):
            headers = forwarded | {"Cookie": server.api.headers["Cookie"]}
            return Terminal(
                f"ws://127.0.0.1:{server.port}/api/terminal/ws",
                origin=origin,
                additional_headers=headers,
            )

        assert [post_form(origin) for origin in ("https://f.test", "https://g.test")] == [302, 403]
        with open_socket("https://f.test"), pytest.raises(InvalidStatus, match="403"):
            open_socket("https://g.test")


def test_a_trusted_proxy_vouches_for_pages_and_sockets(tmp_path, source):
    port = free_port()
    trusted = {
        "ORIGIN": f"http://localhost:{port}",
        "SECRET": "s3cret",
        "PUBLIC_ORIGIN": "https://f.test",
    }
    settings = {f"CRABFLEET_TRUSTED_PROXY_{name}": value for name, value in trusted.items()}
    vouched = {
        "X-Crabfleet-Proxy-Secret": "s3cret",
        "X-Authenticated-User": "ada@example.test",
        "Origin": "https://f.test",
    }

    with Server(tmp_path, port=port, **settings) as server:
        proxy = httpx.Client(base_url=trusted["ORIGIN"], headers=vouched, trust_env=False)
        assert proxy.get("/app").status_code == 403
        assert (
            server.command("allow", "Ada@example.test", "--role", "owner").stdout
            == "ada@example.test is allowed as owner.\n"
        )
        assert proxy.get("/admin/").status_code == 200
        body = {"repo": server.enable(source), "command": "cat"}
        session = proxy.post("/api/interactive-sessions", json=body).json()["session"]["id"]

        url = f"ws://localhost:{port}/api/terminal/ws"
        with Terminal(url, session, additional_headers=vouched) as terminal:
            assert terminal.subscribe() == (EVENT, {"type": "subscribed", "canInput": True})
        del vouched["Origin"]
        with pytest.raises(InvalidStatus, match="401"):
            Terminal(url, session, additional_headers=vouched)
