"""`crabfleet actions-run`, in the environment of a GitHub Actions job."""

import re
import signal

import pytest

from tests.support.cli import crabfleet
from tests.support.server import Server
from tests.support.waiting import until

TOKEN = "openclaw-test-token"


def job_for(server, repo, home):
    return crabfleet(
        home,
        CRABFLEET_API_URL=server.url,
        CRABBOX_OPENCLAW_TOKEN=TOKEN,
        GITHUB_SERVER_URL="https://github.example",
        GITHUB_REPOSITORY=repo,
        GITHUB_RUN_ID="77",
        GITHUB_JOB="repair",
        GITHUB_ACTOR="ada",
        GITHUB_REF_NAME="main",
    )


def session_in(screen):
    screen.expect(" is at ")
    return re.search(rb"IS-\d+", screen.shown)[0].decode()


@pytest.fixture
def ada(server):
    yield (ada := server.as_person("ada"))
    ada.stop_everything()


@pytest.fixture
def job(ada, repo, tmp_path):
    return job_for(ada, repo, tmp_path / "runner")


def test_it_is_steered_and_exits_with_the_commands_status(ada, repo, job):
    script = 'stty size; echo "[$CRABBOX_OPENCLAW_TOKEN]"; read word; echo "heard $word"; exit 7'
    with job.in_terminal("actions-run", "--", "sh", "-c", script) as screen:
        key = session_in(screen)
        with ada.terminal(key) as viewer:
            viewer.subscribe()
            viewer.expect("34 120")
            viewer.type("this\r")
            viewer.expect("heard this")
        assert screen.wait() == 7

    assert b"[]" in screen.shown
    session = ada.ended(key)
    assert (session["status"], session["repo"]) == ("failed", repo)
    assert session["completionReason"] == "the command exited with status 7"
    assert session["githubRunUrl"] == f"https://github.example/{repo}/actions/runs/77"


def test_a_second_run_resumes_and_its_last_words_arrive(ada, repo, job):
    first = job.run("actions-run", "--work-key", repo, "true")
    script = "sleep 5 & seq 400000 | ${PAGER:-false}; echo la''st"
    second = job.run("actions-run", "--work-key", repo, "sh", "-c", script)

    key = re.search(r"IS-\d+", first.stderr)[0]
    assert (first.returncode, second.returncode, key in second.stderr) == (0, 0, True)
    assert second.stdout.endswith("400000\r\nlast\r\n")
    assert ada.ended(key)["workState"] == "completed"
    until(lambda: re.search(r"400000\s+last", ada.transcript(key)), "the last line")


@pytest.mark.slow
def test_its_last_words_arrive_past_a_viewer_that_reads_nothing(ada, job):
    with job.in_terminal("actions-run", "sh", "-c", "read go; seq 1500000; echo la''st") as screen:
        key = session_in(screen)
        until(lambda: ada.session(key)["workState"] == "running")
        with ada.terminal(key) as viewer:
            viewer.subscribe()
            viewer.type("\r")
            assert screen.wait() == 0
    ada.ended(key)
    until(lambda: re.search(r"1500000\s+last", ada.transcript(key)), "the last line", 15)


def test_a_cancelled_job_says_so_though_it_was_started_in_the_background(ada, job):
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        screen = job.in_terminal("actions-run", "perl", "-le", "print 'be' . 'gun'; sleep 600")
    finally:
        signal.signal(signal.SIGINT, usual)
    with screen:
        key = session_in(screen)
        screen.expect("begun")
        screen.process.send_signal(signal.SIGINT)
        assert screen.wait() == 130
    assert ada.ended(key)["workState"] == "canceled"


def test_stopping_the_session_leaves_the_command_running(ada, job):
    script = "until [ -e go ]; do sleep 0.05; done; echo fini''shed"
    with job.in_terminal("actions-run", "sh", "-c", script) as screen:
        ada.act_on_session(session_in(screen), "stop")
        screen.expect("goes on without its session")
        (job.folder / "go").touch()
        screen.expect("finished")
        assert screen.wait() == 0


def test_nothing_runs_unless_it_is_registered(job):
    status, cause = job.refusal("actions-run", "--owner", "nobody", "touch", "ran")

    assert (status, "nobody" in cause, (job.folder / "ran").exists()) == (1, True, False)
    assert job.refusal("actions-run", "no-such-program")[0] == 127


@pytest.mark.slow
def test_output_from_while_the_server_was_away_arrives(tmp_path, source):
    settings = {"CRABBOX_OPENCLAW_TOKEN": TOKEN, "CRABFLEET_DEV_LOGIN_ENABLED": "true"}
    script = "until [ -e go ]; do sleep 0.05; done; echo mean''while; read word"
    with Server(tmp_path / "server", **settings) as server:
        ada = server.as_person("ada")
        job = job_for(server, server.enable(source), tmp_path / "runner")
        with job.in_terminal("actions-run", "sh", "-c", script) as screen:
            key = session_in(screen)
            until(lambda: ada.session(key)["workState"] == "running")
            server.interrupt()
            screen.expect("reconnecting")
            (job.folder / "go").touch()
            screen.expect("meanwhile")
            server.start()
            with ada.terminal(key) as viewer:
                viewer.subscribe()
                viewer.expect("meanwhile")
                viewer.type("\r")
                assert screen.wait() == 0
        assert ada.ended(key)["workState"] == "completed"
