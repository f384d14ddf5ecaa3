"""Searching many recordings, seeking in a long one, and downloading it."""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks import recording_cost
from benchmarks.board import ROUNDS, report
from benchmarks.terminal import sample_text
from tests.support.browser import launch
from tests.support.repos import make_repo
from tests.support.server import Server

SESSIONS, LINES_EACH = 10_000, 200
HOUR, CHAPTER_SECONDS, LINES_PER_SECOND = 3600, 30, 60
SEEK = """async (moment) => {
  const began = performance.now();
  const { position } = document.getElementById("player").elements;
  position.value = moment;
  position.oninput();
  do await new Promise(requestAnimationFrame);
  while (document.getElementById("replay").ariaBusy === "true");
  return performance.now() - began;
}"""


def chapter(starts, lines):
    step = CHAPTER_SECONDS / len(lines)
    events = [(starts + number * step, "o", f"{line}\r\n") for number, line in enumerate(lines)]
    content = "".join(f"{json.dumps(each)}\n" for each in [(starts, 120, 34, ""), *events])
    return gzip.compress(content.encode(), 1)


def fill(seed):
    """Runs in a process of its own, as Django. The last session lasts an hour."""
    from django.db import transaction

    from admin_policy.models import Repo, User
    from sessions import recordings
    from sessions.models import Session, Workspace

    chance, lines = random.Random(seed), sample_text(seed).splitlines()
    owner = User.objects.get()
    workspace = Workspace.objects.create(owner=owner, repo=Repo.objects.get())
    for number in range(SESSIONS):
        with transaction.atomic():
            session = Session.objects.create(owner=owner, workspace=workspace, status="stopped")
            shown = [f"build {number} began", *chance.sample(lines, LINES_EACH)]
            recordings.store(session, chapter(0, shown))
    for starts in range(CHAPTER_SECONDS, HOUR, CHAPTER_SECONDS):
        shown = chance.sample(lines, CHAPTER_SECONDS * LINES_PER_SECOND)
        recordings.store(session, chapter(starts, shown))


def answer_time(server, path):
    began = time.perf_counter()
    server.api.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000


def measure(server, seed, page):
    chance, longest = random.Random(seed), f"/app/sessions/IS-{100 + SESSIONS}"
    words = [word for word in sample_text(seed)[:20_000].split() if word.isalpha()]
    for name, query in {
        "search, a rare phrase": lambda: f"build+{chance.randrange(SESSIONS)}",
        "search, a common word": lambda: chance.choice(words),
    }.items():
        report(name, [answer_time(server, f"/app/search?q={query()}") for _ in range(ROUNDS)])

    page.goto(server.link)
    page.wait_for_url("**/app")
    page.goto(f"{server.url}{longest}/replay")
    page.get_by_role("button", name="Pause").click()
    report("seek", [page.evaluate(SEEK, chance.uniform(0, HOUR)) for _ in range(ROUNDS)])

    web, size, grown = server.child("web"), 0, 0
    before = web.memory_info().rss
    with server.api.stream("GET", f"{longest}/recording.cast") as download:
        for piece in download.iter_raw(1 << 20):
            time.sleep(0.2)
            size, grown = size + len(piece), max(grown, web.memory_info().rss - before)
    print(f"  a slow download of {size / 1e6:.0f} MB grew web by {grown / 1e6:.1f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    recording_cost.measure(seed)
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        server.enable(make_repo(Path(folder, "shop")))
        program = f"import django, benchmarks.recordings as own; django.setup(); own.fill({seed})"
        django = {"DJANGO_SETTINGS_MODULE": "crabfleet.settings", "CRABFLEET_DATA_DIR": server.data}
        subprocess.run([sys.executable, "-c", program], env=server.environment | django, check=True)
        with sync_playwright() as playwright:
            measure(server, seed, launch(playwright).new_page())


if __name__ == "__main__":
    main()
