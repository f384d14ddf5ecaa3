"""These tests use the product as it ships: `crabfleet up`, bubblewrap, git, Codex and Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import launch
from tests.support.model import Model
from tests.support.registry import Registry
from tests.support.server import Server
from tests.support.services import SERVICE_TOKENS

expect.set_options(timeout=30_000)

LIMITS_FORM = "/admin/fleet_sessions/sandboxlimits/1/change/"
USUAL_LIMITS = {
    "memory_mb": "",
    "processes": 4096,
    "disk_mb": 20_000,
    "lifetime_hours": 24,
    "idle_hours": 4,
    "reserve_mb": 300,
}


@pytest.fixture(scope="session")
def model():
    with Model() as model:
        yield model


@pytest.fixture(scope="session")
def registry():
    with Registry() as registry:
        yield registry


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, model, registry, github):
    folder = tmp_path_factory.mktemp("server")
    settings = SERVICE_TOKENS | model.settings | registry.settings | github.settings
    settings |= {"CRABFLEET_DEV_LOGIN_ENABLED": "true", "CRABFLEET_POLL_SECONDS": "0.3"}
    with Server(folder, **settings).use_installed_agents() as server:
        yield server


@pytest.fixture
def server(shared_server):
    """One server for all the tests that do it no harm. Each leaves it idle, with clean logs."""
    yield shared_server
    shared_server.stop_everything()
    assert "Traceback" not in shared_server.logs()


@pytest.fixture
def own_server(tmp_path, model):
    # Deeper than a Unix socket's address can be, and with a space.
    with Server(tmp_path / ("deep folder " * 10).strip(), **model.settings) as server:
        yield server


@pytest.fixture
def repo(server, source):
    return server.enable(source)


@pytest.fixture
def shell(server, repo):
    with server.shell(repo) as shell:
        yield shell


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def new_page(browser):
    """Each page is another person's browser."""
    errors, contexts = [], []

    def new_page():
        size = {"width": 1360, "height": 800}
        contexts.append(browser.new_context(viewport=size, ignore_https_errors=True))
        page = contexts[-1].new_page()
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda line: "Content Security" in line.text and errors.append(line.text)
        )
        return page

    yield new_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def hub(server, github, source):
    """The source, on GitHub and enabled."""
    published = github.publish(f"acme/{source.name}", source)
    server.call("POST", "/api/admin/repos", repo=published.name)
    return published


@pytest.fixture
def set_policy(server):
    before = server.call("GET", "/api/state")
    yield lambda **fields: server.call("PUT", "/api/admin/policy", **fields)
    server.call("PUT", "/api/admin/policy", merge=before["merge"], cap=before["cap"])


@pytest.fixture
def limit(server):
    def limit(**fields):
        server.api.get("/admin/fleet_sessions/sandboxlimits/")
        assert server.submit(LIMITS_FORM, **USUAL_LIMITS | fields).status_code == 302

    yield limit
    limit()
