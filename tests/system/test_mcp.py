"""`crabfleet mcp`, called by the MCP SDK's own client."""

import asyncio
import json

from mcp import Client, StdioServerParameters

from tests.support.cli import crabfleet
from tests.support.model import run, say
from tests.support.server import CRABFLEET


class Assistant:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return json.loads(result.content[0].text)

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


def converse(cli, conversation):
    async def connected():
        program = StdioServerParameters(
            command=str(CRABFLEET), args=["mcp"], env=cli.environment, cwd=cli.folder
        )
        async with Client(program) as client:
            await conversation(Assistant(client))

    asyncio.run(connected())


def test_an_assistant_runs_a_card_and_a_session(server, source, repo, model, tmp_path):
    cli = crabfleet(tmp_path / "home", CRABFLEET_DATA_DIR=str(server.data))
    cli.folder = source
    prompt = model.script(run("seq 9000 > numbers"), say("Counted."))

    async def conversation(call):
        assert (await call.tools())["get_card"].annotations.read_only_hint
        key = (await call("create_card", prompt=prompt, start=True))["id"]
        card = await call("wait_for_card", card_id=key, seconds=120)
        assert (card["repo"], card["lane"], card["files"]) == (repo, "Human Review", ["numbers"])
        assert key in [item["key"] for item in (await call("read_inbox"))["items"]]
        assert key in [item["id"] for item in (await call("list_cards"))["cards"]]
        first = await call("read_card_diff", card_id=key)
        rest = await call("read_card_diff", card_id=key, offset=first["nextOffset"])
        assert first["text"] + rest["text"] == server.card(key)["changes"]["patch"]
        assert "approve_card" in await call.refusal("act_on_card", card_id=key, action="Approve")
        assert "must be a SHA" in await call.refusal("approve_card", card_id=key, commit="")
        await call("approve_card", card_id=key, commit=first["commit"])
        assert (await call("wait_for_card", card_id=key, seconds=120))["lane"] == "Done"

        session = (await call("create_session", command="head -1"))["id"]
        await call("send_message", session_id=session, message="well met")
        server.ended(session)
        assert not (await call("wait_for_session", session_id=session))["timedOut"]
        assert "well met" in (await call("read_transcript", session_id=session))["text"]
        assert "not found" in await call.refusal("get_session", session_id="IS-999999")

    converse(cli, conversation)


def test_an_agent_has_only_its_own_tools_and_reach(server, repo, tmp_path):
    stranger = server.open_session(repo, command="cat")
    work = {"workKey": repo, "workKind": "test", "repo": repo, "owner": "ada"}
    ada, service = server.as_person("ada"), {"Authorization": "Bearer openclaw-test-token"}
    own = server.api.post("/api/openclaw/action-sessions", json=work, headers=service).json()
    key = own["session"]["id"]
    cli = crabfleet(
        tmp_path / "home",
        CRABFLEET_API_URL=server.url,
        CRABFLEET_SESSION_ID=key,
        CRABFLEET_AGENT_TOKEN=own["agentToken"],
    )

    async def conversation(call):
        assert not [name for name in await call.tools() if "card" in name]
        assert (await call("set_summary", summary="halfway"))["id"] == key
        child = await call("create_session", command="cat")
        assert (child["parentSessionId"], child["repo"]) == (key, repo)
        listed = {each["id"] for each in (await call("list_sessions"))["sessions"]}
        assert listed == {key, child["id"]}
        assert "not found" in await call.refusal("read_transcript", session_id=stranger)
        with cli.in_terminal("attach", child["id"]) as screen:
            screen.expect("attached to")
            cli("delete", child["id"])
            assert screen.wait() == 0

    converse(cli, conversation)
    assert cli.refusal("card", "list")[0] == 3
    ada.stop_everything()


def test_codex_in_a_sandbox_can_start_it(shell, model):
    """Codex passes on none of the sandbox's variables."""
    entry = 'mcp_servers.fleet={command="crabfleet",args=["mcp"],required=true}'
    prompt = model.script(say("The server started."))

    printed, status = shell.run(f"codex exec -c '{entry}' '{prompt}' </dev/null", seconds=60)

    assert (status, "The server started." in printed) == (0, True), printed
    assert f"session: {shell.session}" in shell.run("env -i $(which crabfleet) whoami")[0]
