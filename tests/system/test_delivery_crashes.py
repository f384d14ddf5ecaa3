"""A process dies on either side of each outside effect. None is repeated, and none is lost."""

import threading

import pytest

from tests.support.model import run
from tests.support.repos import branches, git
from tests.support.server import Server
from tests.support.waiting import until

EFFECTS = {
    "push": ("POST", ".git/git-receive-pack"),
    "pull request": ("POST", "/pulls"),
    "merge": ("PUT", "/pulls/1/merge"),
}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory, model, github):
    settings = model.settings | github.settings | {"CRABFLEET_POLL_SECONDS": "0.3"}
    with Server(tmp_path_factory.mktemp("crashing"), **settings) as server:
        yield server


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_a_crash_repeats_nothing_and_loses_nothing(server, hub, github, model, effect, moment):
    built, killed = [], []

    def build(sha):
        built.append(sha)
        hub.set_check(sha, "tests", "success")

    def crash():
        for name in ("worker", "host") if effect == "push" else ("worker",):
            process = server.child(name)
            children = [each for each in process.children(True) if each.name().startswith("git")]
            for each in [process, *children]:
                each.kill()
            killed.append(name)
        if moment == "before":
            raise ConnectionAbortedError  # The request never arrives.

    hub.ci = build
    method, path = EFFECTS[effect]
    github.intercept(method, f"{hub.name}{path}$", **{moment: crash})

    key = server.start_card(hub.name, model.script(run("touch new")), policy="merge_when_green")

    card = server.in_lane(key, "Done")
    [pull] = hub.pulls.values()
    assert killed
    assert pull.merged
    assert built == [card["changes"]["commit"]]
    assert branches(hub.path) == [card["run"]["branch"], "main"]
    assert git(hub.path, "rev-list", "--count", "main") == "2"
    for news in ("opened pull request #1", "pull request #1 was merged"):
        assert sum(news in line for line in card["logs"]) == 1


def test_a_step_that_was_overtaken_opens_no_second_pull_request(server, hub, github, model):
    hub.ci = lambda sha: hub.set_check(sha, "tests", "success")
    resumed = threading.Event()

    def hold_up():
        until(lambda: any(pull.merged for pull in hub.pulls.values()), "another step's merge")
        github.intercept("PATCH", f"{hub.name}/pulls/1$", after=resumed.set)
        github.intercept("POST", f"{hub.name}/pulls$", after=resumed.set)

    github.intercept("GET", f"{hub.name}/pulls$", before=hold_up)
    key = server.start_card(hub.name, model.script(run("touch new")), policy="merge_when_green")

    server.in_lane(key, "Done")
    assert resumed.wait(60)
    assert len(hub.pulls) == 1
