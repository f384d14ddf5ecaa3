"""How soon a change shows on the board in a browser: `make bench ARGS=board`."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.routes import in_django
from tests.support.browser import launch
from tests.support.repos import make_repo
from tests.support.server import Server

ROUNDS = 40
WATCH_FOR = """title => {
  window.seen = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector("main").textContent.includes(title)) return;
      observer.disconnect();
      resolve(Date.now());
    });
    observer.observe(document.body, { childList: true, characterData: true, subtree: true });
  });
}"""


def time_to_show(server, repo, page, chance):
    """From sending the request that writes a card, until another client's board holds it."""
    title = f"New {chance.getrandbits(64)}"
    time.sleep(chance.uniform(0.4, 0.6))
    page.evaluate(WATCH_FOR, title)
    began = time.time()
    server.call("POST", "/api/cards", repo=repo, prompt=title)
    return page.evaluate("seen") - began * 1000


def report(name, times):
    p95 = statistics.quantiles(times, n=20)[-1]
    print(f"  {name:<24} p50 {statistics.median(times):6.1f} ms   p95 {p95:6.1f} ms")


def measure(cards, seed, browser):
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        repo = server.enable(make_repo(Path(folder, "shop")))
        in_django(server, "benchmarks.history:fill", count=cards, seed=seed)
        print(f"{cards:,} cards")
        with browser.new_page() as page:
            page.goto(server.link)
            page.wait_for_url("**/app")
            chance = random.Random(seed)
            report(
                "a change shows", [time_to_show(server, repo, page, chance) for _ in range(ROUNDS)]
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cards", type=int, nargs="+", default=[20, 10_000])
    options = parser.parse_args()
    with sync_playwright() as playwright:
        browser = launch(playwright)
        for cards in options.cards:
            measure(cards, options.seed, browser)


if __name__ == "__main__":
    main()
