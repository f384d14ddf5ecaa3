"""GitHub Actions runners on a real server: their sockets, their keepers and their viewers."""

import json
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.browser import expect_terminal
from tests.support.environment import clean_environment
from tests.support.programs import PROJECT
from tests.support.services import FRAMED, Job, output, read_input
from tests.support.terminal import EVENT
from tests.support.waiting import until

NODE = PROJECT / ".tools/node/bin/node"
ACCEPTED = (EVENT, {"type": "input-accepted"})


@pytest.fixture
def person(server):
    person = server.as_person("runs-actions")
    yield person
    person.stop_everything()


@pytest.fixture
def job(person, repo):
    return Job(person, repo, "runs-actions")


@pytest.fixture
def viewer(person, job):
    with person.terminal(job.key) as viewer:
        assert viewer.subscribe() == (EVENT, {"type": "subscribed", "canInput": True})
        assert viewer.reply() == (EVENT, {"type": "runner_waiting", "generation": "none"})
        yield viewer


def news(viewer):
    return viewer.reply()[1]["type"]


def closing(runner):
    with pytest.raises(ConnectionClosed) as closed:
        runner.recv(20)
    return closed.value.rcvd.code, closed.value.rcvd.reason


def test_a_raw_runner_is_sent_keys_and_nothing_else(person, job, viewer):
    viewer.type("too soon")
    assert news(viewer) == "input-rejected"
    with job.runner(framed=False) as runner:
        assert (runner.subprotocol, news(viewer)) == (None, "runner_connected")
        runner.send('{"type":"ack"}')
        runner.send(b"CFR1\x04 \x1b[6n asked")  # A terminal would answer with its cursor's place.
        assert '{"type":"ack"}CFR1' in viewer.expect("asked")
        viewer.type("hi\r")
        assert (runner.recv(20), viewer.reply()) == (b"hi\r", ACCEPTED)
        assert person.message(job.key, "a whole line").is_success
        assert runner.recv(20) == b"a whole line\r"

        with person.terminal(job.key) as late:
            late.subscribe()
            late.expect("asked")
    assert news(viewer) == "runner_disconnected"
    assert person.session(job.key)["workState"] == "running"


def test_a_framed_runners_answers_reach_the_typist_in_order(job, viewer):
    with job.runner() as runner:
        generation = viewer.reply()[1]["generation"]
        for keys in "abc":
            viewer.type(keys)
        (a, _), (b, _), (c, keys) = (read_input(runner.recv(20)) for _ in range(3))
        assert (runner.subprotocol, keys, a[-32:]) == (FRAMED, b"c", generation.encode())

        for ignored in ("text", b"CFR1\x06", a[:-1] + b"x\x00wrong generation", a + b"\x07"):
            runner.send(ignored)
        for answer in (c + b"\x00", b + b"\x00busy", b + b"\x01", a + b"\x01"):
            runner.send(answer)

        assert [viewer.reply()[1].get("error") for _ in range(3)] == [
            None,
            "busy",
            "GitHub Actions runner did not accept terminal input",
        ]
        assert b"text" not in viewer.output


@pytest.mark.slow
def test_input_that_is_never_confirmed_ends_the_subscription(job, viewer):
    with job.runner():
        assert news(viewer) == "runner_connected"
        viewer.type("x")
        assert news(viewer) == "input-delivery-unknown"
        assert viewer.reply()[1] == {
            "type": "closed",
            "code": 1011,
            "reason": "input acknowledgement timed out",
        }


def test_registering_again_ending_and_resuming(person, job):
    with job.runner() as first:
        first.send(output(b"from the first attempt\r\n"))
        until(lambda: "first attempt" in person.transcript(job.key), "its output")
        old_url = job.url
        job.register()
        assert closing(first) == (1000, "runner disconnected")
    with job.runner() as second:
        job.report("failed")
        assert closing(second) == (1000, "runner disconnected")
    for url, status in ((old_url, 401), (job.url, 403)):
        with pytest.raises(InvalidStatus, match=str(status)), connect(url, proxy=None):
            pass

    until(lambda: not person.keepers(job.key), "its keeper to leave")
    until(lambda: not person.data.joinpath("sessions", job.key).exists(), "its last report")
    job.register()
    with job.runner() as third, person.terminal(job.key) as viewer:
        until(lambda: viewer.subscribe()[1].get("type") == "subscribed", "a terminal")
        third.send(output(b"from the third attempt\r\n"))
        assert "first attempt" in viewer.expect("third attempt")
        job.report("completed")
    recording = f"/api/interactive-sessions/{job.key}/recording"
    until(lambda: "third attempt" in person.api.get(recording).text, "the last chapter")
    assert "first attempt" in person.api.get(recording).text


def test_a_runner_outlives_its_keeper(person, job):
    with job.runner() as runner:
        (keeper,) = person.keepers(job.key)
        keeper.kill()

        def is_heard():
            runner.send(output(b"still here\r\n"))
            return "still here" in person.transcript(job.key)

        until(is_heard, "a new keeper")


def test_a_browser_steers_a_node_runner_that_is_replaced_in_mid_input(person, job, page):
    def start(name):
        script = Path(__file__).parents[1] / "support/runner.mjs"
        return subprocess.Popen(
            [NODE, script, job.url, name], stdout=subprocess.PIPE, env=clean_environment()
        )

    def heard_by(runner):
        *keys, ending = map(json.loads, runner.communicate(timeout=30)[0].splitlines())
        return "".join(keys), ending["code"]

    name, _, value = person.api.headers["Cookie"].partition("=")
    page.context.add_cookies([{"name": name, "value": value, "url": person.url}])
    page.goto(f"{person.url}/app/sessions/{job.key}")
    expect(page.locator(".terminal-note")).to_have_text("Waiting for the runner…")
    first = start("first")
    expect_terminal(page, "first is listening")
    page.keyboard.type("abc!")
    expect_terminal(page, "abc!")

    second = start("second")
    expect_terminal(page, "second is listening")
    expect(page.locator("#toasts")).to_contain_text("may not have been delivered")
    page.keyboard.type("def")
    expect_terminal(page, "def")
    job.report("completed")

    assert (heard_by(first), heard_by(second)) == (("abc!", 1012), ("def", 1000))
