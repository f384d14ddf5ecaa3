"""Checkpoints, diagnostics, pasted files and clean-up, on a sandbox that is in use."""

import json
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.support.browser import expect_terminal
from tests.support.repos import PNG
from tests.support.waiting import until

pytestmark = pytest.mark.slow

STATE = "git status --short --branch; git log --format=%s; cat *.txt inner/*.txt; ls -A"
DROP = """element => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(["dropped words"], "my notes; rm.txt", { type: "text/plain" }));
  element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def test_a_restore_brings_back_files_index_and_head_and_can_be_undone(server, shell):
    path = f"/api/interactive-sessions/{shell.session}/checkpoints"
    shell.run(
        "export GIT_PAGER=cat; git switch -qc work; echo kept > .gitignore; echo a > a.txt; "
        "git add -A; git commit -qm A; echo staged > a.txt; git add a.txt; echo edited > a.txt; "
        "echo new > new.txt; git init -q inner; echo deep > inner/deep.txt; rm README.md; "
        "mkdir node_modules; echo 1 | tee kept node_modules/x"
    )
    then = shell.run(STATE)[0]
    first = server.call("POST", path)["checkpoint"]
    assert shell.run(STATE)[0] == then

    shell.run(
        "git switch -qc later; rm new.txt inner/deep.txt; echo b > b.txt; git add b.txt; "
        "git commit -qam B; echo c > c.txt; echo 2 | tee kept node_modules/x; sleep 99 & true"
    )
    restored = server.call("POST", f"{path}/{first['id']}/restore")

    assert (restored["session"]["id"], restored["checkpoint"]) == (shell.session, first)
    assert shell.run(STATE)[0] == then
    assert (
        shell.run("cat kept node_modules/x; git show :a.txt; jobs | wc -l")[0] == "2\n2\nstaged\n1"
    )
    before, _ = server.call("GET", path)["checkpoints"]
    assert before["note"] == f"Before restoring {first['id']}"

    server.act_on_session(shell.session, "stop")
    server.ended(shell.session)
    assert server.api.post(path).status_code == 400
    key = server.act_on_session(shell.session, "resume")["id"]
    with server.terminal(key) as resumed:
        resumed.subscribe()
        resumed.expect("$")
        server.call("POST", f"/api/interactive-sessions/{key}/checkpoints/{before['id']}/restore")
        assert resumed.run("cat b.txt c.txt; git branch --show-current")[0] == "b\nc\nlater"
    assert (
        server.api.post(f"/api/interactive-sessions/{key}/checkpoints/x/restore").status_code == 404
    )


def test_diagnostics_say_what_is_there_and_what_is_not(server, shell):
    shell.run("touch changed; mkdir -p ~/.local/bin; ln -s /bin/false ~/.local/bin/jq")
    found = server.call("GET", f"/api/interactive-sessions/{shell.session}/diagnostics")[
        "diagnostics"
    ]

    assert (found["available"], found["cwd"], found["checkout"]["changedFiles"]) == (
        True,
        "/workspace",
        1,
    )
    assert {tool["name"]: tool["version"] for tool in found["tools"]}["codex"].startswith(
        "codex-cli"
    )
    assert "jq" in found["missing"]


def test_a_pasted_file_lands_in_the_workspace_and_is_never_committed(server, shell):
    path = f"/api/interactive-sessions/{shell.session}/clipboard"
    headers = {"Content-Type": "image/png", "X-Clipboard-Name": "..%2F..%2Fshot%20%24(x)"}
    pasted = server.api.post(path, content=PNG, headers=headers).json()

    assert (pasted["name"], pasted["mediaType"]) == ("shot-x.png", "image/png")
    assert shell.run(f"wc -c < {pasted['path']}; git status --short")[0] == str(len(PNG))
    sizes = [0, 10 << 20, (10 << 20) + 1]
    assert [server.api.post(path, content=b"x" * size).status_code for size in sizes] == [
        400,
        201,
        413,
    ]


def test_the_page_takes_a_dropped_file_and_keeps_checkpoints(page, server, repo):
    key = server.open_session(repo, command="bash")
    page.goto(server.link)
    page.wait_for_url("**/app")
    page.goto(f"{server.url}/app/sessions/{key}")
    expect_terminal(page, "$")

    page.keyboard.type("cat ")
    page.locator("crab-terminal").evaluate(DROP)
    expect_terminal(page, "my-notes-rm.txt")
    page.keyboard.press("Enter")
    expect_terminal(page, "dropped words")

    page.get_by_role("link", name="Checkpoints").click()
    page.get_by_label("Note").fill("<b>before</b> lunch")
    page.get_by_role("button", name="Save a checkpoint").click()
    expect(page.get_by_role("dialog")).to_contain_text("<b>before</b> lunch")
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_role("dialog")).to_contain_text("Before restoring")


def test_a_transcript_is_live_and_its_archive_is_final_until_it_is_cleaned_up(server, repo):
    with server.shell(repo) as spent, server.shell(repo) as unpushed:
        spent.run(
            "echo said-$((6*7)); mkdir -p ~/locked/in; chmod 500 ~/locked; touch ~/spent-mark"
        )
        unpushed.run("echo only-copy > work.txt")
        assert "said-42" in server.transcript(spent.session)
    keys = [spent.session, unpushed.session]
    server.stop_everything()
    stored = partial(server.stored, f"sessions/{spent.session}")
    until(lambda: b'"stopped"' in stored().get("summary.json", b""), "its final archive")

    events = [json.loads(line) for line in stored()["events.ndjson"].splitlines()]
    assert [events[0]["message"], events[-1]["message"]] == ["session created", "session stopped"]
    assert b"said-42" in stored()["transcript.md"]
    assert server.session(spent.session)["logArchive"]["eventCount"] == len(events)

    reply = server.call("POST", "/api/interactive-sessions/cleanup", ids=keys)

    assert (reply["removedIds"], list(reply["kept"])) == ([spent.session], [unpushed.session])
    assert server.api.get(f"/api/interactive-sessions/{spent.session}").status_code == 404
    until(lambda: not list(server.data.glob("workspaces/*/home/spent-mark")), "its workspace to go")
    assert stored() == {}
    assert list(server.data.glob("workspaces/*/checkout/work.txt"))


def test_a_restore_destroys_nothing_that_the_present_checkpoint_leaves_out(server, shell):
    path = f"/api/interactive-sessions/{shell.session}/checkpoints"
    shell.run("git switch -qc work; echo sample | tee .env data")
    first = server.call("POST", path)["checkpoint"]
    shell.run(
        "git commit -qm Later --allow-empty; git switch -q main; "
        "printf '.env\\n*.db\\n' > .gitignore; "
        "echo real > .env; rm data; mkdir data; echo rows > data/app.db"
    )

    server.call("POST", f"{path}/{first['id']}/restore")

    later = "git log --branches='replaced-*' --format=%s | head -1"
    assert shell.run(f"cat .env data/app.db; {later}")[0] == "real\nrows\nLater"
