"""Apps in a sandbox, opened through their preview links."""

import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.repos import commit
from tests.support.waiting import until

VITE = Path(__file__).parents[2] / ".tools/vite/node_modules"
APP = """\
import json
from http.server import *

class App(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        self.send_response(302 if self.path == "/away" else 200)
        self.send_header("Location", "http://localhost:8123/there")
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "own=1; Domain=localhost")
        self.send_header("Set-Cookie", "crabbox_session=planted; Domain=localhost")
        self.send_header("Set-Cookie", "crabfleet_preview=planted")
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path, "body": body, **self.headers}).encode())
    do_POST = do_GET
    def log_message(self, *arguments): pass

ThreadingHTTPServer(("127.0.0.1", 8123), App).serve_forever()
"""


@pytest.fixture
def app(server, source):
    commit(source, {"app.py": APP})
    key = server.open_session(server.enable(source), command="python3 app.py")
    until(lambda: server.session(key)["ports"] == [8123], lambda: server.transcript(key))
    return key


class Visitor(httpx.Client):
    """Has followed the link, as a browser would, but only as far as the ticket."""

    def __init__(self, person, key, port=8123):
        self.entrance = urlsplit(
            person.api.get(f"/app/sessions/{key}/ports/{port}").headers["Location"]
        )
        host = {"Host": self.entrance.netloc}
        super().__init__(base_url=f"http://127.0.0.1:{person.port}", headers=host, trust_env=False)

    def enter(self):
        response = self.get(f"{self.entrance.path}?{self.entrance.query}")
        if response.status_code == 303:
            self.headers["Cookie"] = response.headers["Set-Cookie"].partition(";")[0]
        return response.status_code


def test_a_ticket_works_once_and_the_app_gets_nothing_of_ours(server, app):
    visitor = Visitor(server, app)
    assert visitor.entrance.netloc == f"{app.lower()}-8123.localhost:{server.port}"
    assert visitor.get("/").status_code == 401
    assert (
        visitor.get("/api/state", headers={"Cookie": server.api.headers["Cookie"]}).status_code
        == 401
    )
    assert [visitor.enter(), visitor.enter()] == [303, 401]

    cookies = f"{visitor.headers['Cookie']}; {server.api.headers['Cookie']}; own=1"
    response = visitor.post("/a%20b?c=d", content="words", headers={"Cookie": cookies})

    seen = response.json()
    assert (seen["path"], seen["body"], seen["cookie"]) == ("/a%20b?c=d", "words", "own=1")
    assert response.headers.get_list("Set-Cookie") == ["own=1"]
    assert visitor.get("/away").headers["Location"] == f"http://{visitor.entrance.netloc}/there"
    assert visitor.post("/", headers={"Origin": "http://is-1-1.localhost"}).status_code == 403
    for other in (f"{app.lower()}-7311", f"{app.lower()}-8124", "is-999999-8123"):
        assert visitor.get("/", headers={"Host": f"{other}.localhost"}).status_code == 401
    assert server.api.get(f"/app/sessions/{app}/ports/7311").status_code == 404


def test_a_preview_follows_the_sessions_grants(server, app):
    guest, grants = server.as_person("guest"), f"/api/interactive-sessions/{app}/grants"
    assert guest.api.get(f"/app/sessions/{app}/ports/8123").status_code == 404
    server.call("POST", grants, principal="guest", role="viewer")
    visitor = Visitor(guest, app)
    visitor.enter()

    assert (visitor.get("/").status_code, visitor.post("/").status_code) == (200, 403)
    with pytest.raises(InvalidStatus, match="403"):
        connect(
            f"ws://{visitor.entrance.netloc}/",
            sock=socket.create_connection(("127.0.0.1", server.port)),
            additional_headers={"Cookie": visitor.headers["Cookie"]},
        ).__enter__()
    server.call("POST", grants, principal="guest", role="controller")
    until(lambda: visitor.post("/").status_code == 200, "control", 5)
    server.call("DELETE", f"{grants}/dev:guest")
    until(lambda: visitor.get("/").status_code == 404, "the grant to end", 5)

    server.call("POST", grants, principal="guest", role="viewer")
    guest.call("POST", "/api/logout")
    until(lambda: visitor.get("/").status_code == 401, "the pass to end", 5)


def test_an_app_cannot_touch_crabfleets_cookies_even_on_localhost(page, server, app):
    site = server.url.replace("127.0.0.1", "localhost")
    page.goto(server.link.replace(server.url, site))
    page.wait_for_url("**/app")
    ours = {each["value"] for each in page.context.cookies(site)}

    page.goto(f"{site}/app/sessions/{app}/ports/8123")
    page.evaluate("document.cookie = 'crabbox_session=planted; Domain=localhost; Path=/app'")
    page.reload()

    assert page.evaluate("document.cookie") == "own=1"
    assert "crabbox" not in page.content()
    assert {each["value"] for each in page.context.cookies(f"{site}/app")} == ours


def test_a_vite_dev_server_reloads_through_its_link(page, server, source):
    script = "<script type=module src=/main.js></script>"
    commit(source, {"index.html": script, "main.js": "document.body.append('first words')"})
    with server.shell(server.enable(source)) as shell:
        shell.run("touch vite-goes-here")
        [mark] = server.data.glob("workspaces/*/checkout/vite-goes-here")
        shutil.copytree(VITE, mark.parent.with_name("home") / "node_modules", symlinks=True)
        shell.run(
            "/opt/agents/node/bin/node ~/node_modules/.bin/vite > /tmp/log 2>&1 < /dev/null & true"
        )
        page.goto(server.link)
        page.wait_for_url("**/app")
        page.goto(f"{server.url}/app/sessions/{shell.session}")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="Port 5173").click()
        body = opened.value.locator("body")
        expect(body).to_have_text("first words")

        shell.run("sed -i s/first/second/ main.js")

        expect(body).to_have_text("second words")
