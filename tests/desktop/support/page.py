"""The viewer on a bare page, with the policy and the styles of Crabfleet's own."""

import html
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.desktop.support.shares import ROOT

POLICY = (
    "default-src 'self'; img-src 'self' data:; connect-src ws://127.0.0.1:* https://127.0.0.1:*"
)
PAGE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="/crab.svg">
<meta name="viewport" content="width=device-width">
<link rel="stylesheet" href="/css/theme.css"><link rel="stylesheet" href="/css/base.css">
<link rel="stylesheet" href="/css/desktop.css">
<script type="module" src="/js/desktop/element.js"></script>
<body class="fills-window"><main><crab-desktop {}></crab-desktop></main>"""
ROUND_TRIP = """async () => {
  const { session } = document.querySelector("crab-desktop");
  for (const _ of ["a ping that may be under way", "ours"]) {
    session.measured.latency = null;
    session.ping();
    while (session.measured.latency === null) await new Promise((done) => setTimeout(done, 5));
  }
}"""


class Handler(SimpleHTTPRequestHandler):
    """The query of `/` gives the element's attributes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path != "/":
            return super().do_GET()
        pairs = parse_qsl(url.query, keep_blank_values=True)
        body = PAGE.format(" ".join(f'{name}="{html.escape(value)}"' for name, value in pairs))
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Security-Policy", POLICY)
        self.send_header("Content-Length", len(body.encode()))
        self.end_headers()
        return self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def site():
    handler = partial(Handler, directory=ROOT / "static")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def type_line(page, line):
    """Returns once the server has answered something that was sent after the keys."""
    page.locator(".desktop-screen canvas").click()
    page.keyboard.type(f"{line}\n")
    page.evaluate(ROUND_TRIP)
