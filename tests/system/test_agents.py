"""Each real agent, in a real sandbox, against the scripted model."""

import io
import json
import time
import uuid
import zipfile

import pytest

from tests.support.model import KEY, Pause, Refuse, run, say
from tests.support.server import paths
from tests.support.waiting import until

pytestmark = pytest.mark.slow

MODELS = {
    "codex": "gpt-5.4",
    "claude": "claude-sonnet-4-6",
    "pi": "anthropic/claude-opus-4-6",
    "gemini": "gemini-3-flash-preview",
}
every_agent = pytest.mark.parametrize("agent", MODELS)
added_agents = pytest.mark.parametrize("agent", ["claude", "pi", "gemini"])
SKILL = "---\r\nname: Tide-Tables\r\ndescription: Reads the tides of {}\r\n---\r\nLook at the moon."
MCP_SERVER = """\
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    tool = {"name": "count_crabs", "description": "Counts", "inputSchema": {"type": "object"}}
    results = {"tools/list": {"tools": [tool]}, "initialize": {
        "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
        "serverInfo": {"name": "shore", "version": "1"}}}
    if request["method"] == "tools/list":
        open("/tmp/mcp-listed", "w").close()
    if "id" in request:
        known = request["method"] in results
        reply = {"result": results[request["method"]]} if known else {
            "error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def activity_becomes(server, key, activity):
    until(lambda: server.session(key)["activity"] == activity, lambda: server.transcript(key))


def transcript_has(server, key, text):
    until(lambda: text in server.transcript(key), lambda: f"{text} in {server.transcript(key)}")


def deliver(server, key, text):
    response = server.message(key, text)
    assert response.status_code == 200, response.text + server.transcript(key)


@pytest.fixture
def person(server):
    """Someone who has brought their own instructions, skill, MCP server and effort."""
    person = server.as_person(login := f"p{uuid.uuid4().hex[:8]}")
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr("tides/SKILL.md", SKILL.format(login))
    servers = {"mcpServers": {"shore": {"command": "python3", "args": ["-c", MCP_SERVER]}}}
    for change in (
        {"action": "save_preferences", "instructions": f"Salute {login}.", "effort": "low"},
        {"action": "add_skills", "files": {"skill": ("skills.zip", bundle.getvalue())}},
        {"action": "add_servers", "servers": json.dumps(servers)},
    ):
        assert person.submit("/app/settings/agents", **change).status_code == 302
    person.login = login
    yield person
    person.stop_everything()


@every_agent
def test_a_card_is_worked_on_with_a_persons_own_set_up_and_follows_up(person, repo, model, agent):
    edit = "echo one > a.txt; until ls /tmp/mcp-listed; do sleep .1; done; echo $((6*7))-printed"
    prompt = model.script(run(edit), say("Wrote a."))
    card = person.settled(person.start_card(repo, prompt, agent=agent, model=MODELS[agent]))

    assert (card["run"]["status"], card["run"]["error"]) == ("review", None)
    assert (paths(card), card["run"]["summary"]) == (["a.txt"], "Wrote a.")
    assert "42-printed" in person.transcript(card["run"]["sessionId"])
    request = model.requests_about(prompt)[-1]
    sent = json.dumps(request)
    assert MODELS[agent].endswith(request["model"])
    assert f"Salute {person.login}." in sent
    assert f"Reads the tides of {person.login}" in sent
    assert any(f'"{name}": "low"' in sent.lower() for name in ("effort", "thinkinglevel"))
    [usage] = [
        each["usage"] for each in person.call("GET", f"/api/cards/{card['id']}/runs")["runs"]
    ]
    assert (usage["inputTokens"], usage["outputTokens"]) == (200, 20)

    more = model.script(run("echo two > b.txt"), say("Wrote b."))
    person.act(card["id"], "follow_up", message=more)
    card = person.settled(card["id"])

    assert paths(card) == ["a.txt", "b.txt"]
    assert "Wrote a." in json.dumps(model.requests_about(more)[0])


@every_agent
def test_a_crabbox_opens_takes_messages_and_resumes(server, repo, model, agent):
    first = model.script(run("echo one > a.txt"), say("First answer."))
    key = server.open_session(repo, agent=agent, prompt=first)
    transcript_has(server, key, "> First answer.")
    activity_becomes(server, key, "needs_input")

    second = model.script(say("Second answer."))
    lines = [f"line {number} of the message" for number in range(40)]
    deliver(server, key, "\n".join([*lines, second]))
    transcript_has(server, key, "> Second answer.")
    assert len(model.requests_about(second)) == 1
    assert all(line in json.dumps(model.requests_about(second)[0]) for line in lines)

    server.act_on_session(key, "stop")
    server.ended(key)
    resumed = server.act_on_session(key, "resume")["id"]
    third = model.script(run("cat a.txt > b.txt"), say("Third answer."))
    deliver(server, resumed, third)
    transcript_has(server, resumed, "> Third answer.")

    assert "First answer." in json.dumps(model.requests_about(third)[0])
    assert "> Second answer." in server.transcript(key)
    assert server.session(key)["refusals"] == []


@added_agents
def test_a_card_is_taken_over_and_handed_back(server, repo, model, agent):
    stuck = Pause(say("Never said."))
    key = server.start_card(repo, model.script(run("echo first-step"), stuck), agent=agent)
    session = server.running(key)["run"]["sessionId"]
    stuck.wait()

    server.act(key, "takeover")
    by_hand = model.script(say("Heard you."))
    deliver(server, session, by_hand)
    transcript_has(server, session, "> Heard you.")
    back = model.script(run("touch finished"), say("Back at it."))
    server.act(key, "hand_back", message=back)
    card = server.settled(key)

    assert (paths(card), card["run"]["summary"]) == (["finished"], "Back at it.")
    assert "first-step" in json.dumps(model.requests_about(by_hand)[0])
    assert "Heard you." in json.dumps(model.requests_about(back)[0])


@added_agents
def test_a_refusal_by_the_provider_is_shown_and_the_task_is_not_forgotten(
    server, repo, model, agent
):
    prompt = model.script(Refuse(403, f"The key {KEY} may not use this model"))
    card = server.settled(server.start_card(repo, prompt, agent=agent, model=MODELS[agent]))

    assert card["run"]["status"] == "failed"
    assert "The key [key] may not use this model" in card["run"]["error"]
    again = model.script(say("Better."))
    server.act(card["id"], "follow_up", message=again)
    assert server.settled(card["id"])["run"]["summary"] == "Better."
    assert prompt in json.dumps(model.requests_about(again)[0])


@pytest.mark.parametrize(
    "command",
    [
        "codex --sandbox read-only --ask-for-approval on-request",
        "claude --permission-mode manual",
        "gemini",
    ],
)
def test_a_message_never_answers_an_approval_dialog(server, repo, model, command):
    step = run("touch approved")
    asking = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
    step["arguments"] = json.dumps(json.loads(step["arguments"]) | asking)
    key = server.open_session(repo, command=command, prompt=model.script(step, say("Did it.")))
    with server.terminal(key) as terminal:
        terminal.subscribe()
        activity_becomes(server, key, "needs_input")
        terminal.type("\x1b[B")  # Moving about in the dialog leaves it open.
        terminal.reply()
        terminal.type("\x1b[A")
        terminal.reply()

        refused = server.message(key, "y")
        terminal.type("1\n")  # As the original's CLI sends a message.

        assert refused.status_code == 409
        assert "waiting for an answer in a dialog" in refused.json()["error"]
        assert terminal.reply()[1]["type"] == "input-rejected"
        assert "Did it." not in server.transcript(key)

        def approve():  # An agent may report its dialog a moment before that takes keys.
            terminal.type("\r")
            time.sleep(1)
            return "> Did it." in server.transcript(key)

        until(approve, lambda: server.transcript(key))


def test_a_program_that_drops_a_paste_is_not_sent_enter(server, repo):
    deaf = r"printf '\e[?2004hready'; stty raw -echo; cat > typed"
    with server.terminal(key := server.open_session(repo, command=deaf)) as terminal:
        terminal.subscribe()
        terminal.expect("ready")

        refused = server.message(key, "hello\x1b[201~\r")

    assert (refused.status_code, "Enter was not pressed" in refused.text) == (409, True)
    [typed] = [path.read_bytes() for path in server.data.glob("workspaces/*/checkout/typed")]
    assert typed == b"\x1b[200~hello\x1b[201~"


def test_any_other_command_works_through_a_profile(server, repo):
    profile = {
        "name": "scribe",
        "interactive_command": "echo opened with $(cat $CRABFLEET_PROMPT_FILE); cat",
        "unattended_command": 'cat > task.txt; echo "$CRABFLEET_MODEL at $ANTHROPIC_BASE_URL"',
        "provider": "anthropic",
    }
    assert server.submit("/admin/fleet_sessions/agentprofile/add/", **profile).status_code == 302

    card = server.settled(server.start_card(repo, "Take a note", agent="Scribe", model="quill"))
    key = server.open_session(repo, agent="scribe", prompt="a greeting")

    assert card["run"]["summary"] == "quill at http://127.0.0.1:7311/anthropic"
    assert "+Take a note" in card["changes"]["patch"]
    transcript_has(server, key, "opened with a greeting")
