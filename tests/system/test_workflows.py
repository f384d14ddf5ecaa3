"""CRABBOX.md at work, and delivery to repos that are not on GitHub."""

import shlex
import subprocess

import pytest

from tests.support.model import run, say, user_messages
from tests.support.repos import PNG, commit, git

MERGE = "merge_when_green"
VALIDATED = "---\nvalidation:\n  required:\n    - cat done.txt\n---\n"


@pytest.fixture
def bare(source, tmp_path):
    def bare(workflow):
        commit(source, {"CRABBOX.md": workflow})
        git(source, "clone", "--quiet", "--bare", ".", path := tmp_path / f"{source.name}-bare")
        return path

    return bare


def test_setup_prefix_body_and_images_reach_the_agent(server, source, model):
    workflow = (
        "\ufeff---\r\nsetup:\r\n  - echo ready > ~/tool # why\r\nprompt_prefix: Be brief.\r\n"
    )
    commit(source, {"CRABBOX.md": f"{workflow}runtime: Container\r\n---\r\nUse tabs.\r\n"})
    repo = server.enable(source)
    server.call("POST", "/api/admin/workflows/evaluate", repo=repo)
    prompt = model.script(run("cp ~/tool seen.txt"))
    key = server.call("POST", "/api/cards", repo=repo, prompt=prompt)["card"]["id"]
    assert server.api.post(f"/api/cards/{key}/images", content=PNG).status_code == 201

    server.act(key, "start")

    card = server.settled(key)
    assert "+ready" in card["changes"]["patch"]
    assert card["run"]["selectionReason"] == "repo CRABBOX.md runtime default"
    message = user_messages(model.requests_about(prompt)[0])[-1]
    assert f"Be brief.\\n\\nUse tabs.\\n\\n{prompt}" in message
    assert "data:image/png;base64," in message


def test_a_failed_setup_names_its_command_and_calls_no_model(server, source, model):
    commit(source, {"CRABBOX.md": "---\nsetup: [exit 7]\n---\n"})
    prompt = model.script(say("Never said."))

    card = server.settled(server.start_card(server.enable(source), prompt))

    assert card["run"]["status"] == "failed"
    assert "exit 7" in card["run"]["error"]
    assert not model.requests_about(prompt)


def test_admin_shows_the_line_of_an_error(server, repo, source):
    commit(source, {"CRABBOX.md": "---\ncap: 2\npolicy: yolo\n---\n"})

    state = server.call("POST", "/api/admin/workflows/evaluate", repo=repo)

    [workflow] = [each for each in state["workflows"] if each["repo"] == repo]
    assert (workflow["status"], workflow["error"][:7]) == ("invalid", "line 3:")
    assert "line 3:" in server.api.get("/admin/fleet_sessions/workflow/").text


def test_validation_comes_from_the_default_branch_and_goes_round_the_loop(server, bare, model):
    remote = bare(VALIDATED)
    model.on("cat: done.txt", run("git checkout origin/main CRABBOX.md; touch done.txt"))
    cheat = model.script(run("echo 'No checks.' > CRABBOX.md"))

    card = server.in_lane(server.start_card(server.enable(remote), cheat, policy=MERGE), "Done")

    assert (card["delivery"]["repairs"], card["changes"]["validation"]) == (1, "passed")
    assert "done.txt" in git(remote, "ls-tree", "--name-only", "main")
    assert git(remote, "show", "main:CRABBOX.md") == VALIDATED.strip()


def test_with_no_validation_a_plain_remote_is_not_merged(server, bare, model):
    remote = bare("Nothing to check.")
    key = server.start_card(server.enable(remote), model.script(run("touch a")), policy=MERGE)

    server.in_lane(key, "Human Review", "validation.required")
    assert "a" not in git(remote, "ls-tree", "--name-only", "main").split()


def test_a_checked_out_branch_is_left_alone_and_the_command_is_shown(server, source, model):
    before = commit(source, {"CRABBOX.md": VALIDATED})
    prompt = model.script(run("touch done.txt"))
    key = server.start_card(server.enable(source), prompt, policy=MERGE)

    reason = server.in_lane(key, "Human Review", "merge it with")["delivery"]["reason"]
    assert (git(source, "rev-parse", "main"), git(source, "status", "--short")) == (before, "")

    subprocess.run(shlex.split(reason.partition("merge it with: ")[2]), check=True)
    server.in_lane(key, "Done")


def test_a_read_only_reviewer_goes_first_and_its_findings_go_back(server, repo, model):
    task, fix = model.script(run("echo draft > a.txt")), "task-after-the-review"
    finding = f"{fix} a.txt:1 is a draft.\nVERDICT: FAIL"
    model.on(fix, run("echo final > a.txt"))
    model.as_reviewer = [
        [run("echo vandalised > a.txt"), say(finding)],
        [say("Fine.\n\n**VERDICT: PASS**")],
    ]

    card = server.in_lane(server.start_card(repo, task, reviewFirst=True), "Human Review")

    assert (card["run"]["attempt"], model.as_reviewer) == (2, [])
    assert "+final" in card["changes"]["patch"]
    assert "Read-only file system" in str([each["input"][-1] for each in model.requests[-6:]])


def test_a_repair_that_undoes_everything_is_not_done(server, bare, model):
    remote = bare("---\nvalidation:\n  required: [test ! -e unwanted]\n---\n")
    model.on("test ! -e unwanted", run("rm unwanted"))
    key = server.start_card(
        server.enable(remote), model.script(run("touch unwanted")), policy=MERGE
    )

    server.in_lane(key, "Human Review", "undone all of its changes")
