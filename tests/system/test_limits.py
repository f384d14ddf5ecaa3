"""Sessions that take too much, or last too long, and going on with them afterwards."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.browser import expect_terminal
from tests.support.model import Pause, run, say, user_messages
from tests.support.server import paths
from tests.support.waiting import until

FOUR_SECONDS = 4 / 3600
HOLD = "python3 -c 'import os, time; held = b\"x\" * ({mb} << 20); {then}; time.sleep(60)'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "runaway", "reason"),
    [
        ({"memory_mb": 200}, HOLD.format(mb=300, then="pass"), "200 MB of memory"),
        ({"memory_mb": 200}, "head -c 300M /dev/zero > /tmp/big", "200 MB of memory"),
        ({"processes": 64}, "for n in $(seq 500); do sleep 60 & done", "64 processes"),
    ],
)
def test_a_runaway_is_stopped_with_its_work_saved_and_the_rest_carry_on(
    server, repo, limit, limits, runaway, reason
):
    limit(**limits)
    with server.shell(repo) as bystander, server.shell(repo) as shell:
        shell.type(f"echo mine > work.txt; {runaway}\r")

        ended = server.ended(shell.session)
        assert (ended["status"], reason in ended["completionReason"]) == ("failed", True)
        assert "work.txt" in server.api.get(f"/app/sessions/{shell.session}/diff/from/0").text
        assert "42" in bystander.run("echo $((6 * 7))")


@pytest.mark.slow
def test_memory_that_processes_share_is_counted_once(server, repo, limit):
    limit(memory_mb=300)
    with server.shell(repo) as shell:
        shell.type(HOLD.format(mb=150, then="os.fork(); os.fork()") + "\r")

        def used():
            return server.session(shell.session)["resources"]

        until(lambda: used()["processes"] >= 6)
        assert 150 <= used()["memoryMb"] < 300


def test_a_full_disk_commits_nothing_and_can_be_tidied_after_resuming(server, repo, limit):
    limit(disk_mb=20)
    with server.shell(repo) as shell:
        shell.type("echo mine > work.txt; head -c 200M /dev/zero > big\r")
        assert "20 MB of disk" in server.ended(shell.session)["completionReason"]

    resumed = server.act_on_session(shell.session, "resume")["id"]
    with server.terminal(resumed) as shell:
        shell.subscribe()
        shell.expect("$")
        shell.type("sleep 1; rm big; exit\r")
        assert server.ended(resumed)["status"] == "stopped"
    page = server.api.get(f"/app/sessions/{resumed}/diff/from/0").text
    assert re.findall('data-path="(.*?)"', page) == ["work.txt"]


@pytest.mark.slow
def test_only_a_session_that_does_nothing_is_idle(server, repo, model, limit):
    limit(idle_hours=FOUR_SECONDS)
    thinking = Pause(say("Done."))
    agent = server.open_session(repo, command="codex", prompt=model.script(thinking))
    computing = server.open_session(repo, command="nice sha256sum /dev/zero")
    thinking.wait()

    idle = server.ended(server.open_session(repo, command="bash"))

    assert idle["status"] == "expired"
    assert [server.session(key)["stoppedAt"] for key in (agent, computing)] == [None, None]
    thinking.release()


def test_a_card_that_outlives_its_lifetime_keeps_its_work(server, repo, model, limit):
    limit(lifetime_hours=FOUR_SECONDS * 2)

    card = server.settled(server.start_card(repo, model.script(run("touch half; sleep 60"))))

    assert ("lifetime" in card["run"]["error"], paths(card)) == (True, ["half"])


@pytest.mark.slow
def test_a_warning_offers_more_time_and_an_expired_codex_resumes(page, server, repo, model, limit):
    page.goto(server.link)
    page.wait_for_url("**/app")
    limit(lifetime_hours=FOUR_SECONDS * 5)
    first = model.script(run("echo kept > note.txt"), say("The word is lighthouse."))
    key = server.open_session(repo, prompt=first)
    page.goto(f"{server.url}/app/sessions/{key}")
    expect(page.locator(".gauges")).to_contain_text("MB disk")

    expect(page.locator("#expiring")).to_be_visible()
    due = server.session(key)["expiresAt"]
    page.get_by_role("button", name="Extend").click()
    expect(page.locator("#expiring")).to_be_hidden()
    ended = server.ended(key)
    assert (ended["status"], ended["stoppedAt"] > due + 2000) == ("expired", True)

    limit()
    page.get_by_role("button", name="Resume").click()
    page.wait_for_url(lambda url: key not in url)
    expect_terminal(page, "lighthouse")
    second = model.script(run("cat note.txt"), say("Read it."))
    page.keyboard.type(second)
    time.sleep(0.5)  # Codex takes an Enter that follows at once for part of a paste.
    page.keyboard.press("Enter")
    expect_terminal(page, "Read it.")
    request = model.requests_about(second)[-1]
    assert first in str(user_messages(request))
    assert "kept" in str(request["input"][-1])
    again = server.api.post(f"/api/interactive-sessions/{key}/actions", json={"action": "resume"})
    assert again.status_code == 409


def test_a_start_waits_while_memory_is_short(server, repo, limit):
    limit(reserve_mb=10_000_000)
    key = server.open_session(repo, command="bash")
    until(lambda: "more memory free" in server.session(key)["lastEvent"])
    assert server.keepers(key) == []

    limit()

    until(lambda: server.session(key)["status"] == "ready")
