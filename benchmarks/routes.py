"""Every page and API route, on a large history and on a tenth of it."""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.targets import judge
from tests.support.github import GitHub
from tests.support.model import Model
from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.services import SERVICE_TOKENS

MOST_MS, MOST_GROWTH = 100, 2
FEWEST_ROUNDS = 5
CALL = """
import django, json, pkgutil, sys
django.setup()
print(json.dumps(pkgutil.resolve_name(sys.argv[1])(**json.loads(sys.argv[2]))))
"""


def in_django(server, function, **arguments):
    """Calls `module:function` in a process that has the server's settings and database."""
    django = {"DJANGO_SETTINGS_MODULE": "crabfleet.settings", "CRABFLEET_DATA_DIR": server.data}
    command = [sys.executable, "-c", CALL, function, json.dumps(arguments)]
    return json.loads(subprocess.check_output(command, env=server.environment | django))


class Site:
    """A server with a history, and a request for everything that can be asked of it."""

    def __init__(self, server, size, seed):
        self.server, self.web = server, server.child("web")
        repo = server.enable(make_repo(server.folder / "shop"))
        keys = in_django(server, "benchmarks.history:fill", count=size, seed=seed)
        with server.shell(repo) as shell:
            visits = in_django(server, "benchmarks.survey:visits", shell=shell.session, **keys)
        self.requests = {
            name: partial(server.api.get, path, headers=headers) for name, path, headers in visits
        }
        self.requests |= self._writes(repo, keys["card"], shell.session)

    def _writes(self, repo, card, shell):
        server, new = self.server, {"repo": repo, "prompt": "A new card"}
        spare, shelved = (server.call("POST", "/api/cards", **new)["card"]["id"] for _ in range(2))
        session, comment = f"/api/interactive-sessions/{shell}", {"path": "a", "line": 1}

        def send(method, path, /, **body):
            return partial(server.api.request, method, path, json=body)

        def in_turn(path, *actions):
            turns = itertools.cycle(actions)
            return lambda: server.api.post(path, json={"action": next(turns)})

        return {
            "write a card": send("POST", "/api/cards", **new),
            "write a card, by its form": partial(server.submit, "/app/cards/new", **new),
            "edit a card": send("PATCH", f"/api/cards/{spare}", title="Renamed"),
            "archive or unarchive": in_turn(
                f"/api/cards/{shelved}/actions", "archive", "unarchive"
            ),
            "start or stop a card": in_turn(f"/api/cards/{spare}/actions", "start", "stop"),
            "comment on a line": send("POST", f"/api/cards/{card}/comments", body="?", **comment),
            "describe a session": send("POST", f"{session}/summary", summary="Busy"),
            "share a session": send("POST", f"{session}/actions", action="share_link"),
            "change the policy": send("PUT", "/api/admin/policy", cap=20),
        }

    def cpu_ms(self):
        return sum(self.web.cpu_times()[:2]) * 1000


def compare(sites, name, options):
    """For each site, the request's times and its mean CPU time in web. They take turns."""
    times, cpu = [[] for _ in sites], [site.cpu_ms() for site in sites]
    deadline = time.monotonic() + options.seconds
    for done in range(options.rounds):
        if done >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        for site, own in zip(sites, times, strict=True):
            began = time.perf_counter()
            response = site.requests[name]()
            own.append((time.perf_counter() - began) * 1000)
            assert not response.is_error, f"{name}: {response.status_code} {response.text[:300]}"
    return [
        (own, (site.cpu_ms() - before) / len(own))
        for site, own, before in zip(sites, times, cpu, strict=True)
    ]


def report(name, small, large):
    """Prints a row, and says whether it meets both targets."""
    growth = statistics.median(large[0]) / statistics.median(small[0])
    p95s = [
        statistics.quantiles(times, n=20, method="inclusive")[-1] for times, _ in (small, large)
    ]
    cells = "".join(
        f"{statistics.median(times):7.1f}{p95:7.1f}{cpu:6.0f}  "
        for (times, cpu), p95 in zip((small, large), p95s, strict=True)
    )
    misses = ["slow"] * (p95s[1] >= MOST_MS) + ["grows"] * (growth > MOST_GROWTH)
    print(f"{name[-66:]:<66}{cells}{growth:5.1f}  {' '.join(misses)}".rstrip(), flush=True)
    return not misses


def measure(sites, options):
    sizes = f"{options.size // 10:>14,}{options.size:>22,}"
    print(f"{'Cards, and sessions':<66}{sizes}\n{'ms':<66}{'    p50    p95   CPU  ' * 2}ratio")
    met, untimed = [], []
    for name in filter(re.compile(options.only).search, sites[0].requests):
        first = [site.requests[name]() for site in sites][-1]  # It also warms them up.
        if first.is_error or (first.is_redirect and name.startswith("/admin/")):
            untimed.append((first.status_code, name))
        else:
            met.append(report(name, *compare(sites, name, options)))
    if re.search(options.only, "task"):
        small, large = (
            in_django(site.server, "benchmarks.survey:time_tasks", rounds=options.rounds)
            for site in sites
        )
        met += map(report, large, small.values(), large.values())
    report_untimed(untimed)
    work = f"Pages, routes and tasks past {MOST_MS} ms at p95, or {MOST_GROWTH} times their time"
    judge(work, met.count(False), "at most", 0, "", f" of {len(met)}")


def report_untimed(refused):
    def is_expected(status, name):
        """It takes no GET, or is a page of admin's for what cannot be done or has no rows."""
        return status == 405 or (name.startswith("/admin/") and status in (302, 403, 404))

    count = sum(is_expected(*each) for each in refused)
    print(f"{count} take no GET, or are admin's redirects and refusals.")
    for status, name in refused:
        if not is_expected(status, name):
            print(f"Not timed, since it answers {status}: {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=1, help="a row ends early after these")
    parser.add_argument("--only", default="", help="a pattern that the rows' names must hold")
    parser.add_argument("--tenancy", choices=["private", "shared"], default="private")
    options = parser.parse_args()
    settings = SERVICE_TOKENS | {"CRABFLEET_TENANCY_MODE": options.tenancy}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        sites, outside = [], running.enter_context(Model()).settings
        outside |= running.enter_context(GitHub(Path(folder, "github"))).settings
        for size in (options.size // 10, options.size):
            server = Server(Path(folder, str(size)), **settings | outside).use_installed_agents()
            sites.append(Site(running.enter_context(server), size, options.seed))
        measure(sites, options)


if __name__ == "__main__":
    main()
