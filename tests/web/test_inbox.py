import json

import pytest

from admin_policy.models import NotificationTarget, Policy
from crabfleet import inbox
from tests.support.http import QuietHandler, StandIn


class Handler(QuietHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.body())["title"])
        self.answer(200, "text/plain", b"")


@pytest.fixture
def service(owner):
    with StandIn(Handler) as service:
        service.received = []
        url = service.url.replace("http", "json") + "/s3cret-path"
        assert owner.post("/app/settings", {"action": "add_target", "url": url}).status_code == 302
        yield service


def needs(person):
    return [(item["key"], item["kind"]) for item in person.ok("get", "/api/inbox")["items"]]


def test_each_kind_of_need_shows_to_its_owner_and_goes_when_it_passes(
    owner, maintainer, host, running
):
    (reviewed, first), (failed, second), (stalled, _) = running(), running(), running()
    host.end(first)
    host.end(second, "failed", reason="The model refused.")
    owner.act(stalled, "stall")
    shell = owner.open_session(command="bash")["id"]
    host.beat(shell, activity="needs_input")
    path = f"/api/interactive-sessions/{shell}"
    owner.ok("post", f"{path}/grants", principal="maintainer", role="viewer")
    maintainer.ok("post", f"{path}/actions", action="request_control")

    assert needs(owner) == [
        *[(shell, "Input"), (shell, "Control")],
        *[(reviewed, "Review"), (failed, "Failed"), (stalled, "Stalled")],
    ]
    assert needs(maintainer) == []

    host.beat(shell)
    owner.ok("post", f"{path}/actions", action="deny_control")
    owner.act(reviewed, "move", lane="Done")
    owner.act(failed, "retry")
    owner.act(stalled, "archive")
    assert needs(owner) == []


def test_a_cause_is_told_once_and_again_only_if_it_comes_back(
    owner, host, repo, service, monkeypatch
):
    monkeypatch.setattr(inbox.deliver_notification, "delay", inbox.deliver_notification)
    Policy.current()
    Policy.objects.update(notification_networks="127.0.0.1")
    shell = owner.open_session(command="bash")["id"]

    told = []
    for activity in ("needs_input", "needs_input", "working", "needs_input"):
        host.beat(shell, activity=activity)
        inbox.send_notifications()
        told.append(len(service.received))

    assert told == [1, 1, 1, 2]
    assert service.received[0].endswith(f"Input: {shell}")


def test_a_url_is_kept_secret_and_reaches_nothing_private_by_default(owner, service):
    page = owner.post("/app/settings", {"action": "test_targets"}).text

    assert "private" in page
    assert service.received == []
    assert "s3cret" not in page + str(list(NotificationTarget.objects.values()))
