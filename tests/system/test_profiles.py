"""What the operating contract holds each real agent to."""

import json

import pytest

from tests.support.model import run, say
from tests.support.repos import commit
from tests.support.server import paths
from tests.system.test_agents import MODELS, every_agent

pytestmark = pytest.mark.slow
OPTIONAL_TOOLS = {
    "codex": ["spawn_agent", "multi_agent", "web_search"],
    "claude": ['"Agent"', '"Task"', '"WebSearch"'],
    "gemini": ['"invoke_agent"', '"google_web_search"'],
}


@every_agent
def test_a_cautious_agent_runs_a_command_only_once_it_is_allowed(server, model, repo, agent):
    command = f"touch by-{agent}"
    prompt = model.script(run("git status"), run(command), say("May I?"))
    model.on(f"exactly:\\n\\n{command}", run(command), say("Done."))

    key = server.start_card(repo, prompt, agent=agent, model=MODELS[agent], profile="cautious")
    card = server.settled(key)
    assert (card["run"]["asked"], paths(card)) == ([command], [])
    server.act(key, "allow")

    card = server.settled(key)
    assert (card["run"]["asked"], paths(card)) == ([], [f"by-{agent}"])


@pytest.mark.parametrize("agent", ["codex", "claude", "gemini"])
def test_a_repos_read_only_workflow_cannot_write_or_spawn(server, model, source, agent):
    commit(source, {".crabfleet/workflows/look.md": "---\nread-only: true\n---\nLook: $ARGUMENTS"})
    repo = server.enable(source)
    server.call("POST", "/api/admin/workflows/evaluate", repo=repo)
    prompt = model.script(run("touch planted; rm greet.py"), say("Seen."))

    key = server.start_card(repo, prompt, agent=agent, model=MODELS[agent], workflow="look")

    card = server.settled(key)
    assert (card["run"]["summary"], paths(card)) == ("Seen.", [])
    request = model.requests_about(prompt)[-1]
    assert "Read-only file system" in json.dumps(request)
    tools = json.dumps(request.get("body", request).get("tools"))
    assert "xec" in tools or "Bash" in tools or "run_shell" in tools
    assert [name for name in OPTIONAL_TOOLS[agent] if name in tools] == []


@every_agent
def test_the_reviewer_has_its_own_agent_and_model(server, model, repo, agent):
    model.as_reviewer.append([say("VERDICT: PASS")])
    prompt = model.script(run("touch a"), say("Done."))
    options = {"roles": [{"name": "reviewer", "agent": agent, "model": MODELS[agent]}]}

    key = server.start_card(repo, prompt, model="gpt-5.2", review_first=True, options=options)

    server.settled(key)
    *_, author, reviewer = model.requests_about(prompt)
    assert (author["model"], reviewer["model"]) == ("gpt-5.2", MODELS[agent].rpartition("/")[2])
    assert "spawn_agent" not in json.dumps(reviewer)
