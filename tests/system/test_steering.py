"""What people do to a run: stop, follow up, retry, take over, approve."""

from tests.support.model import Pause, run, say, user_messages
from tests.support.repos import branches, commit, git
from tests.support.server import paths
from tests.support.terminal import EVENT, GRANTED, REVOKED
from tests.support.waiting import until


def test_stop_keeps_the_work_and_a_follow_up_continues_it(server, repo, model):
    stuck = Pause(say("Never said."))
    first = model.script(run("echo 1 > one"), stuck)
    key = server.start_card(repo, first)
    stuck.wait()

    assert server.act(key, "stop")["run"]["status"] == "canceled"
    second = model.script(run("cp one two"))
    server.act(key, "follow_up", message=second)  # At once, while the first is still being saved.
    card = server.settled(key)

    assert (card["run"]["attempt"], paths(card)) == (2, ["one", "two"])
    assert any(first in message for message in user_messages(model.requests_about(second)[0]))


def test_a_follow_up_sent_during_a_run_is_delivered_after_it(server, repo, model):
    pause = Pause(run("touch one"))
    key = server.start_card(repo, model.script(pause))
    pause.wait()

    server.act(key, "follow_up", message=model.script(run("touch two"), say("Both.")))
    pause.release()

    until(lambda: server.card(key)["run"]["summary"] == "Both.", lambda: server.describe(key))
    assert paths(server.card(key)) == ["one", "two"]


def test_a_retry_starts_fresh_on_another_branch(server, repo, model):
    words = model.script(run("echo line >> count"))
    first = server.settled(server.start_card(repo, words))

    server.act(first["id"], "retry")
    second = server.settled(first["id"])

    assert second["changes"]["totals"]["additions"] == 1
    assert second["run"]["branch"] == f"{first['run']['branch']}-r2"
    assert len({request["prompt_cache_key"] for request in model.requests_about(words)}) == 2


def test_take_over_opens_the_same_thread_and_hands_it_back(server, repo, model):
    stuck = Pause(say("Never said."))
    words = model.script(run("echo agent > one"), stuck)
    key = server.start_card(repo, words)
    stuck.wait()
    session = server.running(key)["run"]["sessionId"]

    with server.terminal(session) as terminal:
        assert terminal.subscribe() == (EVENT, {"type": "subscribed", "canInput": False})
        terminal.type("x")
        assert terminal.reply()[1] == {
            "type": "input-rejected",
            "error": "terminal control is not granted",
        }

        assert server.act(key, "takeover")["run"]["controlIntent"] == "takeover"
        assert terminal.reply() == (GRANTED, {"canInput": True})
        terminal.expect("interrupted")
        assert len(server.agents(session)) == 1
        typed = model.script(run("echo person > two"), say("Typed-and-done"))
        terminal.type(f"\x1b[200~{typed}\x1b[201~\r")
        terminal.expect("Typed-and-done")

        handed = model.script(run("cat one two > three"), say("Finished."))
        server.act(key, "hand_back", message=handed)
        while terminal.reply()[0] != REVOKED:
            pass

    card = server.settled(key)
    assert (card["run"]["attempt"], card["run"]["summary"]) == (1, "Finished.")
    assert "+agent\n+person\n" in card["changes"]["patch"]
    conversation = " ".join(user_messages(model.requests_about(handed)[0]))
    assert conversation.index(words) < conversation.index(typed) < conversation.index(handed)


def test_taking_over_at_the_first_moment_keeps_the_prompt_and_quitting_ends_the_run(
    server, repo, model
):
    words = model.script(Pause(say("Never said.")))
    key = server.start_card(repo, words)
    session = server.running(key)["run"]["sessionId"]
    server.act(key, "takeover")

    with server.terminal(session) as terminal:
        terminal.subscribe()
        terminal.expect("Taken over.")
        terminal.expect(words)
        terminal.expect("interrupted")
        terminal.type(f"\x1b[200~{model.script(say('Said-in-person'))}\x1b[201~\r")
        terminal.expect("Said-in-person")
        until(lambda: server.session(session)["activity"] == "needs_input", "the turn to end")
        terminal.type("\x1b[200~/quit\x1b[201~\r")
        run = server.settled(key)["run"]
        assert (run["status"], run["summary"]) == ("review", "Said-in-person")


def test_a_queued_card_starts_when_a_slot_frees(server, repo, model):
    server.call("PUT", "/api/admin/policy", cap=1)
    pause = Pause(say("First."))
    first = server.start_card(repo, model.script(pause))
    second = server.start_card(repo, model.script(say("Second.")))
    pause.wait()

    assert (server.card(second)["lane"], server.card(second)["run"]["status"]) == ("Todo", "queued")
    pause.release()
    assert server.settled(second)["run"]["startedAt"] >= server.settled(first)["run"]["endedAt"]
    server.call("PUT", "/api/admin/policy")


def test_approve_never_overwrites_other_commits_or_a_working_tree(server, source, repo, model):
    card = server.settled(server.start_card(repo, model.script(run("echo 1 > one"))))
    key, branch = card["id"], card["run"]["branch"]
    server.act(key, "approve")
    git(source, "config", "receive.denyCurrentBranch", "updateInstead")
    git(source, "switch", "--quiet", branch)

    def follow_up_and_approve(command):
        server.act(key, "follow_up", message=model.script(run(command)))
        server.settled(key)
        return server.api.post(f"/api/cards/{key}/actions", json={"action": "approve"})

    assert "checked out" in follow_up_and_approve("echo 2 > two").json()["error"]
    assert not (source / "two").exists()
    assert server.card(key)["lane"] == "Human Review"

    theirs = commit(source, {"theirs": "mine\n"})
    git(source, "switch", "--quiet", "main")
    assert "has commits there that this work lacks" in follow_up_and_approve("true").json()["error"]
    assert git(source, "rev-parse", branch) == theirs

    assert follow_up_and_approve(
        f"git fetch -q && git merge -q --no-edit origin/{branch}"
    ).is_success
    assert follow_up_and_approve("git commit -q --amend -m Reworded").is_success
    assert git(source, "log", "-1", "--format=%s", branch) == "Reworded"
    assert git(source, "diff", "--name-only", "main", branch).split() == ["one", "theirs", "two"]


def test_moving_to_done_pushes_nothing(server, source, repo, model):
    key = server.settled(server.start_card(repo, model.script(run("touch one"))))["id"]

    card = server.act(key, "advance")

    assert (card["lane"], card["run"]["status"], branches(source)) == (
        "Done",
        "completed",
        ["main"],
    )


def test_a_crabbox_saves_its_work_when_it_ends_and_can_push_it(server, source, repo):
    with server.shell(repo) as shell:
        assert shell.run("git branch --show-current; echo note > note.txt") == ("main", 0)
        shell.type("exit 3\r")
        assert server.ended(shell.session)["status"] == "stopped"

    server.act_on_session(shell.session, "push")

    assert git(source, "show", f"crabfleet/{shell.session.lower()}:note.txt") == "note"
    transcript = server.api.get(f"/api/interactive-sessions/{shell.session}/transcript").text
    assert "echo note > note.txt" in transcript.partition("## Terminal")[2]


def test_a_crabbox_gives_its_prompt_to_codex_as_text(server, repo, model):
    prompt = f"--help $(touch injected) {model.script(say('Heard-it'))}"

    with server.terminal(server.open_session(repo, prompt=prompt)) as terminal:
        terminal.subscribe()
        terminal.expect("Heard-it")

    assert prompt in user_messages(model.requests_about(prompt)[0])[-1]


def test_a_command_that_does_not_exist_is_named(server, repo):
    session = server.ended(server.open_session(repo, command="no-such-tool"))

    assert session["status"] == "failed"
    assert "no-such-tool: command not found" in session["completionReason"]
