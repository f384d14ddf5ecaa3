"""Typing in one tile of a grid while the others flood, and what hidden tiles cost."""

import argparse
import random
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.board import report
from benchmarks.targets import judge, percentile
from tests.support.browser import expect_terminal, launch
from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.tiles import count_terminal_output, hide_tab, output_received

WINDOW = {"width": 1920, "height": 1080}
LINE = "tests/test_orders.py::test_a_refund_is_recorded_once PASSED"
# Each starts when it is sent a line. A busy agent or build prints bursts; `yes` never pauses.
LOADS = {
    "idle": "cat",
    "busy": f"while :; do for n in {{1..20}}; do echo {LINE} $RANDOM; done; read -t 0.1; done",
    "flooding": f"yes {LINE}",
}
SETTLING_MS = 2000
SMOOTH_MS = 100
# From the key's own time stamp to the end of the frame that draws its echo.
TIME_ECHO = """({ terminal }) => {
  window.painted = new Promise((resolve) => {
    addEventListener("keydown", ({ timeStamp }) => {
      const before = terminal.buffer.active.cursorX;
      const watch = terminal.onRender(() => {
        if (terminal.buffer.active.cursorX === before) return;
        watch.dispose();
        const done = () => resolve(performance.now() - timeStamp);
        scheduler.postTask(done, { priority: "user-blocking" });
      });
    }, { capture: true, once: true });
  });
}"""
ON_SCREEN = """tiles => tiles
  .filter((tile) => tile.clientHeight && tile.getBoundingClientRect().top < innerHeight)
  .map((tile) => tile.session)"""


def echo_time(page, tile, chance):
    time.sleep(chance.uniform(0.03, 0.12))
    tile.evaluate(TIME_ECHO)
    page.keyboard.press("x")
    return page.evaluate("painted")


def report_traffic(name, page, sessions, seconds):
    page.wait_for_timeout(SETTLING_MS)
    before = output_received(page)
    page.wait_for_timeout(seconds * 1000)
    after = output_received(page)
    received = sum(after.get(each, 0) - before.get(each, 0) for each in sessions)
    print(f"  {name:<24} {len(sessions):2} tiles {received / seconds:12,.0f} bytes/s")
    return received


def measure(load, options, server, repo, browser):
    typed = server.open_session(repo, command="echo ready; cat")
    command = f"echo ready; read; {LOADS[load]}"
    others = [server.open_session(repo, command=command) for _ in range(options.tiles - 1)]
    for session in others:
        with server.terminal(session) as terminal:
            terminal.subscribe()
            terminal.expect("ready")
    print(f"{len(others)} tiles {load}")
    with browser.new_page(viewport=WINDOW) as page:
        count_terminal_output(page)
        page.goto(server.link)
        page.wait_for_url("**/app")
        page.goto(f"{server.url}/app/terminals")
        expect_terminal(page, "ready", f"#terminal-{typed}")
        tile = page.locator(f"#terminal-{typed}")
        tile.click()
        for session in others:
            with server.terminal(session) as terminal:
                terminal.subscribe()
                terminal.type("\r")
                while not terminal.receipts:
                    terminal.receive()
        page.wait_for_timeout(SETTLING_MS)
        chance = random.Random(options.seed)
        times = [echo_time(page, tile, chance) for _ in range(options.keys)]
        report("key to painted echo", times)
        if load == "busy":
            work = f"Key to painted echo beside {len(others)} busy tiles, p95"
            judge(work, percentile(times, 95), "under", SMOOTH_MS, " ms")
        if load != "idle":
            shown = set(page.locator("crab-terminal").evaluate_all(ON_SCREEN)) - {typed}
            report_traffic("in sight", page, shown, options.seconds)
            hidden = report_traffic("scrolled away", page, set(others) - shown, options.seconds)
            hide_tab(page)
            hidden += report_traffic("in a hidden tab", page, others, options.seconds)
            judge(f"Output sent to hidden tiles that are {load}", hidden, "at most", 0, " bytes")
    server.stop_everything()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tiles", type=int, default=20)
    parser.add_argument("--keys", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=["idle", "busy"])
    options = parser.parse_args(arguments)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder) as server,
        sync_playwright() as playwright,
    ):
        repo = server.enable(make_repo(Path(folder, "shop")))
        browser = launch(playwright)
        for load in options.loads:
            measure(load, options, server, repo, browser)


if __name__ == "__main__":
    main()
