"""`crabfleet` and `crab` inside a sandbox."""

import json
import re

from playwright.sync_api import expect

from tests.support.model import run, say
from tests.support.repos import commit
from tests.support.waiting import until

MANIFEST = """\
name: demo
tools:
  - name: greet
    path: scripts/greet.sh
depends_on:
  - service: database
    port: 5999
"""


def test_an_agent_spawns_a_child_messages_it_and_is_refused_a_strangers(server, repo, model):
    sibling = server.open_session(repo, command="bash")
    prompt = model.script(
        run("crabfleet new --detach --command bash --json > ~/child.json; cat ~/child.json"),
        run(
            "child=$(grep -o 'IS-[0-9]*' ~/child.json | head -1); "
            "crabfleet message $child 'echo sum=$((40 + 2))'; "
            "until crabfleet transcript $child | grep sum=42; do sleep 0.2; done; "
            "crabfleet summary $child 'adds numbers'"
        ),
        run(f"crabfleet transcript {sibling}; echo status=$?"),
        say("Supervised."),
    )

    card = server.settled(server.start_card(repo, prompt))

    items = model.requests_about(prompt)[-1]["input"]
    made, heard, refused = (
        each["output"] for each in items if each.get("type") == "function_call_output"
    )
    child = server.session(re.search(r"IS-\d+", made)[0])
    assert (child["parentSessionId"], child["summary"]) == (
        card["run"]["sessionId"],
        "adds numbers",
    )
    assert "sum=42" in heard
    assert "not found" in refused
    assert "status=0" not in refused


def test_a_sandbox_holds_no_token_and_reaches_only_the_agent_api(server, shell):
    status = "curl -s --path-as-is -o /dev/null -w '%{http_code} ' $CRABFLEET_API_URL"
    paths = ["/api/agent/state", "/api/state", "/api/agent/../state", "/internal/sessions/IS-101"]

    printed = shell.run(f"echo $({'; '.join(status + path for path in paths)})")[0]
    assert printed.endswith("200 403 400 403")
    assert shell.run("echo $CRABFLEET_AGENT_TOKEN")[0] == "placeholder"
    assert (
        shell.run("ls -A /opt/crabfleet/packages | xargs")[0]
        == "admin_policy crabfleet relays sessions"
    )


def test_an_agent_attaches_to_its_child(server, shell):
    shell.type("crabfleet new --command bash\r")
    child = until(
        lambda: [
            each["id"]
            for each in server.call("GET", "/api/interactive-sessions")["sessions"]
            if each["parentSessionId"] == shell.session and each["status"] == "attached"
        ],
        "a child",
    )[0]
    shell.expect("\x1b[2J")

    shell.type("echo inside-$CRABFLEET_SESSION_ID\r")

    shell.expect(f"inside-{child}")


def test_the_session_page_lists_a_repos_tools_and_runs_one(server, source, page):
    commit(
        source, {"MANIFEST.yaml": MANIFEST, "scripts/greet.sh": 'echo "<b>hello</b> $1 from $PWD"'}
    )
    with server.shell(server.enable(source)) as shell:
        assert (
            json.loads(shell.run("cd /; crab whoami --json")[0])["current"]["path"] == "/workspace"
        )
        page.goto(server.link)
        page.wait_for_url("**/app**")
        page.goto(f"{server.url}/app/sessions/{shell.session}")
        page.click("#open-tools")
        expect(page.locator(".tick")).to_contain_text("demo is unhealthy")
        page.get_by_label("Arguments").fill("'big world'")
        page.get_by_label("Run greet").click()
        expect(page.locator("#tool-result")).to_contain_text(
            "<b>hello</b> big world from /workspace"
        )

        shell.run("echo 'tools: [' > /workspace/MANIFEST.yaml")
        assert "MANIFEST.yaml:" in server.api.get(f"/app/sessions/{shell.session}/tools").text
