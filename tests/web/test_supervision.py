"""An agent's reach: itself and its direct children, in its own repo, within bounds."""

import pytest

from admin_policy.repos import enable_repo
from sessions import creating
from sessions.models import Session, Workspace
from sessions.wire.job import Status
from tests.web.conftest import Program

PATH = "/api/agent/interactive-sessions"


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(creating, "wait_for_start", lambda *arguments: None)


@pytest.fixture
def agent_in(host):
    def agent_in(key):
        host.beat(key)
        agent = Program(host.order(key).json()["egress"]["agent_token"], x_crabfleet_session_id=key)
        agent.key = key
        agent.spawn = lambda **fields: agent_in(agent.ok("post", PATH, **fields)["session"]["id"])
        return agent

    return agent_in


@pytest.fixture
def parent(owner, repo, agent_in):
    return agent_in(owner.open_session()["id"])


def test_it_reaches_itself_and_its_children_only(parent, owner):
    child, sibling = parent.spawn(), parent.spawn()
    grandchild, unrelated = child.spawn(), owner.open_session()["id"]
    everyone = [parent.key, child.key, sibling.key, grandchild.key, unrelated]

    def reach(agent):
        listed = {each["id"] for each in agent.ok("get", PATH)["sessions"]}
        in_state = {
            each["id"] for each in agent.ok("get", "/api/agent/state")["interactiveSessions"]
        }
        read = {key for key in everyone if agent.get(f"{PATH}/{key}/transcript").status_code == 200}
        described = {
            key
            for key in everyone
            if agent.send("post", f"{PATH}/{key}/summary", summary="x").status_code == 200
        }
        assert listed == in_state == read == described
        return listed

    assert reach(parent) == {parent.key, child.key, sibling.key}
    assert reach(child) == {child.key, grandchild.key}
    shown = owner.ok("get", f"/api/interactive-sessions/{grandchild.key}")["session"]
    assert (shown["createdBy"], shown["rootSessionId"]) == (f"session:{child.key}", parent.key)
    fleet = owner.get("/app/fleet").text
    in_tree_order = [parent.key, child.key, grandchild.key, sibling.key]
    assert (
        sorted(in_tree_order, key=lambda key: fleet.index(f"/app/sessions/{key}")) == in_tree_order
    )


def test_its_token_is_good_for_nothing_else(parent, owner, host):
    owner.write_card("the owner's own words")
    other = owner.open_session()["id"]

    assert "own words" not in parent.get("/api/agent/state").text
    assert parent.get("/api/state").status_code == 401
    assert parent.get(PATH, headers={"X-Crabfleet-Session-ID": other}).status_code == 401
    host.end(parent.key)
    assert parent.get(PATH).status_code == 403


def test_it_stays_in_its_own_repo(parent, owner, source):
    enable_repo("acme/other", actor=owner.user, clone_url=str(source))
    assert parent.send("post", PATH, repo="acme/other").status_code == 403


def test_depth_and_children_are_bounded(parent):
    deepest = parent.spawn().spawn().spawn()
    assert deepest.send("post", PATH).status_code == 429
    statuses = [parent.send("post", PATH).status_code for _ in range(creating.MAX_CHILDREN)]
    assert statuses == [201] * (creating.MAX_CHILDREN - 1) + [429]


@pytest.mark.parametrize("fields", [{"workflow": "scout"}, {"mode": "best_of_n"}])
def test_advisers_and_turns_get_no_token(owner, repo, host, fields):
    owner.act(owner.write_card(**fields), "start")
    tokens = {
        host.order(each.key).json()["egress"]["agent_token"] for each in Session.objects.all()
    }
    assert tokens == {""}


def test_checks_and_reviewers_start_nothing(parent, host):
    host.report(parent.key, status=Status("checking"))
    assert parent.send("post", PATH).status_code == 403
    assert Session.objects.count() == 1


def test_a_cards_child_keeps_the_cards_limits(owner, running, agent_in, host):
    card, session = running()
    Workspace.objects.update(start_ref="refs/pull/7/head")
    child = agent_in(session).spawn()
    host.end(session)
    assert "stop that first" in owner.delete(f"/api/cards/{card}").json()["error"]
    host.end(child.key)

    resumed = owner.ok("post", f"/api/interactive-sessions/{child.key}/actions", action="resume")

    push = host.order(resumed["session"]["id"]).json()["egress"]["push"]
    assert (push["only_branch"], "pull request" in push["refusal"]) == ("crabfleet/is-102", True)
