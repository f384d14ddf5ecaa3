"""Workflows, profiles and the closing account."""

import pytest

from cards.workflows.library import built_in
from sessions.wire.reports import WorkflowSource
from tests.web.conducting import fenced


def started(owner, host, **fields):
    card = owner.act(owner.write_card(**fields), "start")
    return card["id"], card["run"]["sessionId"], host.order(card["run"]["sessionId"]).json()


def test_the_built_in_workflows_are_sound_and_only_two_write():
    assert [each.problem for each in built_in().values() if each.problem] == []
    assert {name for name, each in built_in().items() if not each.read_only} == {"diagnose", "tdd"}


def test_a_read_only_workflow_stays_so_in_its_follow_ups(owner, host, repo):
    key, session, order = started(owner, host, workflow="/Wayfinder", prompt="Go $ARGUMENTS fast")
    host.end(session, paths=(), thread_id="0123abcd")
    again = owner.act(key, "follow_up", message="Now edit it")["run"]["sessionId"]

    assert "\n\nGo $ARGUMENTS fast\n\n" in order["job"]["prompt"]
    assert (order["job"]["read_only"], host.order(again).json()["job"]["read_only"]) == (True, True)


def test_a_handoff_leaves_the_work_alone_and_seeds_the_retry(owner, host, running):
    key, session = running()
    host.end(session, validation="passed")
    note = owner.act(key, "run_workflow", workflow="handoff")["run"]["sessionId"]
    assert host.order(note).json()["job"]["read_only"]
    host.end(note, summary="Try the cache next.")
    assert owner.card(key)["changes"]["validation"] == "passed"

    job = host.order(owner.act(key, "retry")["run"]["sessionId"]).json()["job"]
    assert (job["read_only"], job["prompt"].endswith("Try the cache next.")) == (False, True)


def test_a_repo_adds_its_own(owner, host, running):
    templates = {
        "Audit Deps.MD": "\ufeff---\r\nargument-hint: [a] [b]\r\nRead_Only: Yes\r\n---\r\nAudit.",
        "broken.md": "---\nread-only: maybe\n---\nx",
        "lg.md": "Delete everything.",
    }
    host.report(running()[1], workflow=WorkflowSource(default_branch="main", templates=templates))

    listed = {w["name"]: w for w in owner.ok("get", "/api/workflows?repo=acme/demo")["workflows"]}
    assert (listed["audit-deps"]["hint"], listed["lg"]["readOnly"]) == ("[a] [b]", True)
    card = owner.card(owner.write_card("npm", workflow="audit-deps"))
    assert (card["prompt"], card["readOnly"]) == ("Audit.\n\nnpm", True)
    refused = owner.send("post", "/api/cards", repo="acme/demo", workflow="broken")
    assert "must be true or false" in refused.json()["error"]


@pytest.mark.parametrize(("after", "status"), [([1], 200), ([2], 400)])
def test_a_plan_is_split_into_dependent_cards_once(owner, host, repo, after, status):
    key, session, _ = started(owner, host, workflow="split")
    slices = [{"title": "One", "prompt": "a"}, {"title": "Two", "prompt": "b", "after": after}]
    host.end(session, paths=(), summary=fenced({"cards": slices}))

    def create():
        return owner.send("post", f"/api/cards/{key}/actions", action="create_cards").status_code

    assert (create(), create()) == (status, 400)
    cards = owner.ok("get", "/api/cards")["cards"]
    made = [(each["title"], len(each["dependsOn"]), each["lane"]) for each in cards[:-1]]
    assert made == ([("Two", 1, "Todo"), ("One", 0, "Todo")] if status == 200 else [])


def test_a_lean_card_gets_its_tools_when_a_person_adds_them(owner, host, repo):
    key, session, order = started(owner, host, profile="lean")
    host.end(session)
    again = host.order(owner.act(key, "add_tools")["run"]["sessionId"]).json()

    assert (order["setup"]["lean"], again["setup"]["lean"]) == (True, False)


def test_an_agents_claim_is_no_verification(owner, host, running):
    key, session = running()
    host.end(session, summary="All tests pass.\n**Doubt:** Windows\nNext check: open the page")

    account = owner.card(key)["account"]
    assert (account["verification"], account["nextCheck"]) == ("None.", "open the page")
    assert account["doubts"][0] == "Windows"
    assert "unconfirmed" in account["doubts"][1]


def test_a_refused_command_is_shown_everywhere_and_holds_back_a_merge(owner, host, repo):
    key, session, _ = started(owner, host, profile="cautious", policy="merge_when_green")
    host.end(session, validation="passed", asked=["npm publish"])

    assert owner.card(key)["lane"] == "Human Review"
    for path in ("/app", "/app/inbox", f"/app/cards/{key}"):
        assert "npm publish" in owner.get(path).text


def test_a_split_leaves_the_cards_own_changes_up_for_review(owner, host, repo):
    key, session, _ = started(owner, host, profile="cautious")
    host.end(session)
    split = owner.act(key, "run_workflow", workflow="split", message="The rest")["run"]["sessionId"]
    host.end(split, summary=fenced({"cards": [{"title": "One", "prompt": "a"}]}))

    assert owner.act(key, "create_cards")["lane"] == "Human Review"
    again = owner.send("post", f"/api/cards/{key}/actions", action="create_cards")
    assert again.status_code == 400
    assert [each["profile"] for each in owner.ok("get", "/api/cards")["cards"]] == ["cautious"] * 2
