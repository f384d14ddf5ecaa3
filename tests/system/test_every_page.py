"""One walk over the pages, empty and then full: axe, the console, and a phone's width."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import expect_terminal
from tests.support.model import KEY, Pause, run, say
from tests.support.repos import commit
from tests.support.server import Server

pytestmark = pytest.mark.slow

AXE = Path(__file__).parents[2] / ".tools/axe/node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1360, "height": 800}, {"width": 375, "height": 700}
RUN_AXE = """async (rules) => {
  // A colour on its way from one theme to the other belongs to neither.
  for (const each of document.getAnimations()) if (each instanceof CSSTransition) each.finish();
  const only = rules && { runOnly: rules };
  const { violations } = await axe.run({ resultTypes: ["violations"], ...only });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => `${id}: ${nodes.slice(0, 3).map((node) => node.html.slice(0, 120))}`);
}"""
# The rules whose verdict the theme or the width can change.
BY_LOOK = [
    "color-contrast",
    "link-in-text-block",
    "scrollable-region-focusable",
    "button-name",
    "link-name",
]
CHANGE = "sed -i s/helo/hello/ greet.py; git mv README.md ABOUT.md; echo 'import greet' > test.py"


class Walk:
    def __init__(self, page, url):
        self.page, self.url, self.faults = page, url, []
        page.add_init_script(path=AXE)
        page.on("console", lambda line: line.type == "error" and self.note(line.text))

    def note(self, fault):
        self.faults.append(f"{self.page.url.removeprefix(self.url)}: {fault}")

    def visit(self, *paths, terminal=None):
        for path in paths:
            assert self.page.goto(self.url + path).ok, path
            expect(self.page.get_by_text("Loading the diff")).to_have_count(0)
            if terminal:
                expect_terminal(self.page, terminal)
            self.look()

    def open(self, *names):
        """Dialogs, by the links that open them."""
        for name in names:
            self.page.get_by_role("link", name=name, exact=True).click()
            self.look_at_dialog()

    def look_at_dialog(self):
        expect(self.page.locator("dialog[open]")).to_be_visible()
        self.look()
        self.page.keyboard.press("Escape")

    def look(self):
        for scheme, size, rules in (("dark", PHONE, BY_LOOK), ("light", DESKTOP, None)):
            self.page.emulate_media(color_scheme=scheme)
            self.page.set_viewport_size(size)
            for violation in self.page.evaluate(RUN_AXE, rules):
                self.note(f"{scheme}: {violation}")
            if self.page.evaluate("document.documentElement.scrollWidth") > size["width"]:
                self.note(f"is wider than {size['width']}")


@pytest.fixture
def bare_server(tmp_path, model):
    with Server(tmp_path, OPENAI_BASE_URL=model.settings["OPENAI_BASE_URL"]) as server:
        yield server


def walk_empty_pages(walk, server):
    walk.visit("/login", "/docs/", "/docs/cli")
    walk.page.goto(server.link)
    walk.page.wait_for_url("**/app")
    walk.visit("/app", "/app/start", "/app/inbox", "/app/fleet", "/app/terminals", "/app/costs")


def walk_full_pages(walk, server, model, source):
    page = walk.page
    server.submit("/app/start", step="key", key=KEY)
    commit(
        source, {"CRABBOX.md": "---\nvalidation:\n  required:\n    - grep hello greet.py\n---\n"}
    )
    repo = server.enable(source)
    fix = model.on("Fix the greeting", run(CHANGE), say("I fixed the **spelling** in `greet.py`."))
    slow = model.on("Speed up the tests", run("cat greet.py"), Pause(say("Never said.")))
    reviewed, running = server.start_card(repo, fix), server.start_card(repo, slow)
    server.call("POST", "/api/cards", repo=repo, prompt="Write the release notes")
    shell = server.open_session(repo, command="bash", purpose="Look into the flaky test")
    walk.visit("/app/start", "/app/settings", "/app/settings/agents")
    ended = server.settled(reviewed)["run"]["sessionId"]

    walk.visit("/app")
    walk.open("New card", "New crabbox", "Import issues")
    page.keyboard.press("?")
    walk.look_at_dialog()
    page.keyboard.press("Control+k")
    expect(page.get_by_role("option", name=shell)).to_be_attached()
    walk.look_at_dialog()
    walk.visit("/app/inbox", "/app/costs", "/app/search?q=spelling", "/app/fleet")
    walk.open("Save a VNC host")
    walk.visit(f"/app/cards/{reviewed}", f"/app/cards/{reviewed}/review")
    walk.visit(f"/app/sessions/{ended}", f"/app/sessions/{ended}/replay")
    walk.visit(f"/app/cards/{running}", "/app/terminals", terminal="helo")
    walk.visit(f"/app/sessions/{shell}", terminal="/workspace")
    walk.open("Share", "Checkpoints", "Diagnostics", "Tools")


def walk_admin(walk, server):
    """Its pages share a few templates, so one of each kind stands for the rest."""
    walk.visit("/admin/")
    for path in ("auditevent/", "repo/1/change/", "allowentry/add/"):
        walk.visit(f"/admin/admin_policy/{path}")
    walk.visit("/admin/fleet_sessions/session/", "/admin/fleet_sessions/toolchain/")


def test_no_page_has_a_serious_violation_or_a_console_error(page, bare_server, model, source):
    walk = Walk(page, bare_server.url)

    walk_empty_pages(walk, bare_server)
    walk_full_pages(walk, bare_server, model, source)
    walk_admin(walk, bare_server)

    assert walk.faults == []
    page.set_content("<img src=data:,>")
    assert re.search("image-alt", str(page.evaluate(RUN_AXE, None))), "axe is not looking"
