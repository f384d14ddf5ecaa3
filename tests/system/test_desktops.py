"""Real desktops through the server: a sandbox's Xvnc, and `crabfleet share` on Xvfb."""

import re
import struct
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from relays.rfb.protocol import Encoding
from tests.desktop.support.fleet import allow_range, closing, open_socket, refusal
from tests.desktop.support.page import type_line
from tests.desktop.support.shares import program
from tests.desktop.support.x11 import TYPE_INTO, Xvfb
from tests.support.model import Pause, run, say
from tests.support.waiting import until
from tests.system.test_limits import FOUR_SECONDS

CONNECTED = 'crab-desktop[state="connected"]'
# It fills the desktop and says so once it has been drawn, so keys cannot miss it.
XTERM = f"xterm -fullscreen -e sh -c 'touch /tmp/typed; {TYPE_INTO}' sh /tmp/typed"
HAS_TITLE_BAR_ACROSS = """canvas => [30, canvas.width - 60].every(
  (x) => canvas.getContext("2d").getImageData(x, 8, 1, 1).data[2] > 100)"""
FENCE = struct.pack(">B3xIB4s", 248, 1 << 31, 4, b"sync")
SHIFT_TAP = b"".join(struct.pack(">B?2xI", 4, down, 0xFFE1) for down in (True, False))


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def visit(page, person, path):
    name, _, value = person.api.headers["Cookie"].partition("=")
    page.context.add_cookies([{"name": name, "value": value, "url": person.url}])
    page.goto(person.url + path)


def grant(owner, key, role):
    owner.call("POST", f"/api/interactive-sessions/{key}/grants", principal="guest", role=role)


def end(shell, name):
    pid = int(until(lambda: shell.run(f"pgrep -ox {name}")[0], f"{name} in the sandbox"))
    shell.run(f"kill {pid}; while [ -e /proc/{pid} ]; do sleep 0.05; done")


class BareViewer:
    """It sends keys whatever it has been told, as a changed page could."""

    def __init__(self, socket):
        self.socket, self.received = socket, b""
        for reply in (b"RFB 003.008\n", b"\x01", b"\x00"):
            socket.recv(30)
            socket.send(reply)
        socket.send(struct.pack(">BxH2i", 2, 2, Encoding.FENCE, Encoding.DESKTOP_SIZE))

    def send(self, message):
        """Returns once Xvnc has dealt with it."""
        count = self.received.count(b"sync")
        self.socket.send(message + FENCE)
        while self.received.count(b"sync") == count:
            self.received += self.socket.recv(30)

    def type(self, line):
        keys = [(down, key) for key in [*map(ord, line), 0xFF0D] for down in (True, False)]
        self.send(b"".join(struct.pack(">B?2xI", 4, *key) for key in keys))


def test_a_crabbox_has_a_desktop_that_follows_grants(stack, server, repo, page):
    owner, guest = server.as_person("author"), server.as_person("guest")
    stack.callback(owner.stop_everything)
    shell = stack.enter_context(owner.shell(repo, runtime="crabbox"))
    key, path = shell.session, f"interactive-sessions/{shell.session}/desktop/ws"

    def typed():
        return shell.run("cat /tmp/typed")[0].split()

    visit(page, owner, f"/app/sessions/{key}")
    expect(page.locator(CONNECTED)).to_be_visible()
    canvas = page.locator(".desktop-screen canvas")
    until(lambda: canvas.evaluate("c => c.width == c.clientWidth"), "the desktop to resize")
    until(lambda: canvas.evaluate(HAS_TITLE_BAR_ACROSS), "the first window to fit the screen")
    # The first window goes before ours comes, or it could take the keyboard.
    end(shell, "xterm")
    shell.run(f"({XTERM} &); until [ -e /tmp/typed ]; do sleep 0.05; done")
    until(lambda: type_line(page, "Hello!") or "Hello!" in typed(), "the xterm to take keys")

    assert refusal(guest, path) == 404
    grant(owner, key, "viewer")
    watcher = BareViewer(stack.enter_context(open_socket(guest, path)))
    watcher.type("never")
    page.get_by_role("button", name="Clipboard").click()
    clipboard = page.get_by_label("The desktop's clipboard")
    shell.run("printf 'from inside €' | xclip -selection clipboard 2> /dev/null")
    expect(clipboard).to_have_value("from inside €")
    watcher.send(struct.pack(">B3xiI", 6, -4, 1 << 25 | 1))  # It asks for the text.
    watcher.send(b"")
    assert b"from inside" not in watcher.received
    assert struct.pack(">I", 1 << 28 | 1) not in watcher.received  # Nor compressed.
    clipboard.fill("from outside 한")
    page.get_by_role("button", name="Send to the desktop").click()
    until(lambda: shell.run("xclip -selection clipboard -o")[0] == "from outside 한")

    grant(owner, key, "controller")
    until(lambda: watcher.type("granted") or "granted" in typed(), "control")
    assert "never" not in typed()
    grant(owner, key, "viewer")

    def is_ignored():
        before = len(typed())
        watcher.type("late")
        type_line(page, "mark")
        return until(lambda: (now := typed()[before:]) and now[-1] == "mark" and now) == ["mark"]

    until(is_ignored, "control to end")
    subject = guest.call("GET", "/api/session")["user"]["subject"]
    owner.call("DELETE", f"/api/interactive-sessions/{key}/grants/{subject}")
    assert closing(watcher.socket)[0] == 4401

    end(shell, "Xtigervnc")
    page.goto(f"{owner.url}/app/terminals")
    expect(page.get_by_label(f"{key} desktop").locator(CONNECTED)).to_be_visible()
    page.goto(owner.session(key)["vncUrl"])
    expect(page.locator(CONNECTED)).to_be_visible()
    owner.act_on_session(key, "stop")
    expect(page.get_by_text("shows here while the session runs")).to_be_visible()


@pytest.mark.slow
def test_typing_on_a_desktop_holds_off_the_idle_limit(stack, server, repo, limit):
    limit(idle_hours=FOUR_SECONDS)
    shell = stack.enter_context(server.shell(repo, runtime="crabbox"))
    path = f"interactive-sessions/{shell.session}/desktop/ws"
    viewer = BareViewer(stack.enter_context(open_socket(server, path)))

    for _ in range(16):
        viewer.send(SHIFT_TAP)
        time.sleep(0.5)

    assert server.session(shell.session)["stoppedAt"] is None
    assert server.ended(shell.session)["status"] == "expired"


def test_a_container_has_no_desktop(server, shell):
    path = f"interactive-sessions/{shell.session}"

    assert shell.run("echo $DISPLAY; pgrep X")[0] == ""
    assert refusal(server, f"{path}/desktop/ws") == 400
    assert server.api.get(f"/api/{path}/vnc").status_code == 400


@pytest.mark.slow
def test_a_cards_agent_uses_the_desktop_and_its_page_shows_it(server, repo, model, page):
    pause = Pause(say("Done."))
    prompt = model.on("Use the screen", run("xrandr | head -1 > screen.txt"), pause)
    key = server.start_card(repo, prompt, runtime="crabbox")
    pause.wait()

    visit(page, server, f"/app/cards/{key}")
    expect(page.locator(CONNECTED)).to_be_visible()
    pause.release()

    assert "1280 x 800" in server.settled(key)["changes"]["patch"]
    expect(page.locator("crab-desktop")).to_have_count(0)


def test_a_shared_machine_is_used_through_the_relay(stack, server, page, tmp_path):
    xvfb, typed = stack.enter_context(Xvfb(640, 400)), tmp_path / "typed"
    xvfb.xterm(TYPE_INTO, typed)
    environment = xvfb.environment | {"HOME": str(tmp_path)}
    share = stack.enter_context(program(environment, "--server", server.url, "--name", "Our PC"))
    link = re.search(r"approve it at (\S+)", share.read_until("approve it at"))[1]
    visit(page, server, link.removeprefix(server.url))
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    page.goto(f"{server.url}/app/fleet")
    row = page.locator("#desktops li", has_text="Our PC")
    expect(row).to_contain_text("Online")
    row.get_by_role("link").click()
    expect(page.locator(CONNECTED)).to_be_visible()
    type_line(page, "Hello, relay!")
    page.reload()
    expect(page.locator(CONNECTED)).to_be_visible()
    type_line(page, "again")
    until(lambda: typed.exists() and typed.read_text() == "Hello, relay!\nagain\n")

    page.get_by_role("button", name="Remove").click()
    share.read_until("was removed from your fleet")
    assert share.process.wait(30) == 1


@pytest.mark.slow
def test_a_saved_desktop_opens_with_its_password(stack, own_server, page, tmp_path):
    xvfb, typed = stack.enter_context(Xvfb(640, 400)), tmp_path / "typed"
    xvfb.xterm(TYPE_INTO, typed)
    share = stack.enter_context(program(xvfb.environment))
    allow_range(own_server, "127.0.0.1")

    visit(page, own_server, "/app/fleet")
    page.get_by_role("link", name="Save a VNC host").click()
    page.get_by_label("Address", exact=True).fill(f"vnc://localhost:{share.port}")
    page.get_by_role("button", name="Save and open").click()
    page.get_by_label("password").fill(share.password)
    page.keyboard.press("Enter")
    expect(page.locator(CONNECTED)).to_be_visible()
    type_line(page, "saved")

    until(lambda: typed.exists() and typed.read_text() == "saved\n")
    share.process.terminate()
    expect(page.get_by_text("no VNC server answers")).to_be_visible()
