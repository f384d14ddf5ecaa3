"""Agents that wait: for a person, for the provider, or for a budget."""

import re
import time

from tests.support.model import USAGE, Pause, Refuse, run, say
from tests.support.waiting import until


def activity_becomes(server, session, wanted):
    until(
        lambda: server.session(session)["activity"] == wanted,
        lambda: f"{wanted}, not {server.session(session)['activity']}",
    )


def kinds_in_inbox(server, key):
    return [
        each["kind"] for each in server.call("GET", "/api/inbox")["items"] if each["key"] == key
    ]


def test_codex_says_when_it_needs_input_and_an_interruption_is_only_idle(server, repo, model):
    first, second = Pause(say("Which colour?")), Pause(say("Never said."))
    session = server.open_session(repo, command="codex", prompt=model.script(first))
    with server.terminal(session) as terminal:
        terminal.subscribe()
        first.wait()
        time.sleep(1.5)  # Codex's own request for a title ends meanwhile, and is no question.
        assert server.session(session)["activity"] == "working"

        first.release()
        activity_becomes(server, session, "needs_input")
        assert kinds_in_inbox(server, session) == ["Input"]

        terminal.type(model.script(second))
        time.sleep(0.5)  # Codex takes an Enter that follows at once for part of a paste.
        terminal.type("\r")
        second.wait()
        activity_becomes(server, session, "working")
        assert kinds_in_inbox(server, session) == []

        terminal.type("\x1b")
        activity_becomes(server, session, "idle")
    second.release()


def test_looking_at_an_idle_session_does_not_make_it_work(server, repo):
    session = server.open_session(repo, command="bash")
    activity_becomes(server, session, "working")
    activity_becomes(server, session, "idle")
    with server.terminal(session) as terminal:
        terminal.subscribe(cols=71, rows=19)  # Bash draws its prompt again at this size.
        seen = set()
        for _ in range(12):
            time.sleep(0.2)
            seen.add(server.session(session)["activity"])
        assert seen == {"idle"}

        terminal.type("while sleep 0.2; do echo busy; done\r")
        activity_becomes(server, session, "working")


def test_a_bell_stands_in_for_hooks(server, repo):
    session = server.open_session(repo, command="bash -c 'sleep 1; printf \"\\a\"; read'")

    activity_becomes(server, session, "needs_input")


def test_a_usage_limit_pauses_the_run_and_frees_its_slot(server, repo, model):
    details = {"type": "usage_limit_reached", "resets_in_seconds": 3600}
    limit = Refuse(429, "The usage limit has been reached", details=details)
    key = server.start_card(repo, model.script(run("touch first"), limit))

    until(lambda: server.card(key)["run"]["waitingFor"], lambda: server.describe(key))

    card = server.card(key)
    assert (card["lane"], card["run"]["waitingFor"]) == ("Todo", limit.message)
    assert card["changes"]["totals"]["files"] == 1
    assert kinds_in_inbox(server, key) == []


def test_a_paused_run_resumes_by_itself(server, repo, model):
    notice = say("You've hit your usage limit. Try again in 2 seconds.")
    model.on("You were cut short", run("touch second"))
    key = server.start_card(repo, model.script(run("touch first"), notice))

    card = server.in_lane(key, "Human Review")

    assert [each["path"] for each in card["changes"]["files"]] == ["first", "second"]
    assert any("paused: You've hit" in line for line in card["logs"])


def test_a_spent_quota_is_a_failure_and_no_pause(server, repo, model):
    spent = Refuse(429, "You exceeded your quota.", details={"code": "insufficient_quota"})

    card = server.settled(server.start_card(repo, model.script(spent)))

    assert card["run"]["error"].endswith("(429): You exceeded your quota.")


def test_tokens_are_counted_at_the_gateway_and_a_budget_pauses_the_work(server, repo, model):
    prompt = model.script(*[run("sleep 0.4; echo step >> steps")] * 40)
    model.on("You were cut short", run("touch finished"))
    key = server.start_card(repo, prompt, budget=0.01)
    model.usage = {"input_tokens": 100_000, "output_tokens": 1000, "total_tokens": 101_000}
    try:
        until(lambda: server.card(key)["run"]["waitingFor"], lambda: server.describe(key))
    finally:
        model.usage = USAGE

    card, replies = server.card(key), len(model.requests_about(prompt))
    assert re.fullmatch(r"The card's budget of \$0.01 is spent.", card["run"]["waitingFor"])
    assert replies <= 2
    assert card["usage"]["inputTokens"] == replies * 100_000
    assert card["usage"]["costUsd"] > 0.01
    assert kinds_in_inbox(server, key) == ["Paused"]

    server.call("PATCH", f"/api/cards/{key}", budget=100)
    assert server.in_lane(key, "Human Review")["changes"]["totals"]["files"] == 2
