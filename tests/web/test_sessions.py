import pytest

pytestmark = pytest.mark.usefixtures("repo")

BASE = "/api/interactive-sessions"


def test_a_new_session_has_the_documented_defaults(owner):
    session = owner.open_session()

    assert {
        name: session[name]
        for name in (
            "id",
            "rootSessionId",
            "branch",
            "runtime",
            "command",
            "purpose",
            "summary",
            "status",
            "attachUrl",
        )
    } == {
        "id": "IS-101",
        "rootSessionId": "IS-101",
        "branch": "main",
        "runtime": "container",
        "command": "codex --yolo",
        "purpose": "codex --yolo in acme/demo@main",
        "summary": "codex --yolo in acme/demo@main",
        "status": "provisioning",
        "attachUrl": None,
    }


def test_lineage_comes_from_the_parent(owner, maintainer):
    root = owner.open_session()["id"]
    child = owner.open_session(parentSessionId=root)["id"]

    assert (
        owner.open_session(parentSessionId=child, rootSessionId="IS-999")["rootSessionId"] == root
    )
    assert owner.send("post", BASE, repo="acme/demo", rootSessionId=root).status_code == 400
    assert maintainer.send("post", BASE, repo="acme/demo", parentSessionId=root).status_code == 404


def test_a_runtime_with_no_backend_says_so(owner, monkeypatch):
    monkeypatch.setattr("sessions.guest.desktop.SYSTEM_PROGRAMS", "/nowhere")
    session = owner.open_session(runtime="crabbox")

    assert session["status"] == "pending_adapter"
    assert "Use the container runtime" in session["lastEvent"]


def test_a_session_is_attached_then_stopping_then_stopped(owner, host):
    key = owner.open_session()["id"]

    def act(action):
        return owner.send("post", f"{BASE}/{key}/actions", action=action).json()

    host.beat(key)
    attached = act("attach")["session"]
    assert (attached["status"], attached["ptyAvailable"], attached["attachUrl"]) == (
        "attached",
        True,
        "/api/terminal/ws",
    )
    assert [act("stop")["session"]["status"] for _ in range(2)] == ["stopping"] * 2
    assert act("attach") == {"error": "session is stopping"}
    host.end(key, "stopped")
    assert act("stop")["session"]["status"] == "stopped"
    assert act("dance") == {"error": "unknown action"}

    logs = owner.ok("get", f"{BASE}/{key}/logs")
    assert [event["message"] for event in logs["events"]] == [
        "session created",
        "sandbox ready",
        "terminal attached",
        "stop requested",
        "session stopped",
    ]
    assert (logs["eventCount"], logs["truncated"]) == (5, False)


def test_stopping_a_cards_session_stops_its_run(owner, running):
    card, session = running()

    owner.ok("post", f"{BASE}/{session}/actions", action="stop")

    assert owner.card(card)["run"]["status"] == "canceled"


def test_a_summary_leaves_blank_fields_alone_and_reaches_the_transcript(owner):
    key = owner.open_session(purpose="Explore")["id"]

    assert owner.send("post", f"{BASE}/{key}/summary", summary=" ").status_code == 400
    owner.ok("post", f"{BASE}/{key}/summary", purpose="", summary="Found\nit \x1b[31m")

    response = owner.get(f"{BASE}/{key}/transcript")
    assert response["Content-Type"] == "text/markdown; charset=utf-8"
    assert response.text.startswith(f"# {key}\n\nrepo: acme/demo\nbranch: main\n")
    assert "\npurpose: Explore\nsummary: Found it \ufffd[31m\n\n## Events\n" in response.text


def test_the_fleet_counts_every_state(owner, host):
    starting, live, failed, stopped = (owner.open_session()["id"] for _ in range(4))
    host.beat(live)
    host.end(failed, "failed", reason="It broke.")
    host.end(stopped)

    fleet = owner.ok("get", "/api/fleet")["fleet"]

    counts = [
        fleet["totals"][name]
        for name in (
            "sessions",
            "active",
            "ready",
            "provisioning",
            "failed",
            "stopped",
            "attention",
            "attachable",
        )
    ]
    assert counts == [4, 2, 1, 1, 1, 1, 1, 1]
    assert fleet["totals"]["byRuntime"] == {"container": 4, "crabbox": 0, "github_actions": 0}
    assert len(fleet["totals"]["byStatus"]) == 9
    assert {row["id"]: row["attentionReason"] for row in fleet["sessions"]} == {
        starting: None,
        live: None,
        failed: "It broke.",
        stopped: None,
    }
    assert "openAIBaseUrlHost" in fleet["sessions"][0]["policy"]
