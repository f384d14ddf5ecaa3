"""The lifecycle adapter's client, against a stand-in on loopback."""

import json
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck
from hypothesis import settings as examples
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from admin_policy.models import Scope
from admin_policy.tokens import mint_token
from sessions import reconciling
from sessions.models import AdapterWorkspace, Session
from sessions.runtimes.adapter import client, lifecycle
from sessions.runtimes.adapter.bodies import InvalidBody, describe
from sessions.runtimes.config import Adapter as Config
from sessions.runtimes.config import Profile
from sessions.wire.redaction import redact_adapter_text
from tests.support.adapter import AFTERWARDS, CREATE_KEYS, INSTEAD, TOKEN, Adapter, error
from tests.web.conftest import Program

PATH = "/api/interactive-sessions"


@pytest.fixture(scope="module")
def listening():
    with Adapter() as adapter:
        yield adapter


@pytest.fixture
def adapter(listening, settings):
    listening.reset()
    settings.ADAPTER = Config(url=listening.url, token=TOKEN, namespace="acme")
    return listening


@pytest.fixture
def opened(owner, repo, adapter):
    return owner.open_session(runtime="crabbox", command="bash")["id"]


@pytest.fixture
def ready(opened, adapter):
    adapter.first_status = "ready"
    assert step(opened).status == "ready"
    return opened


def step(key):
    lifecycle.advance(Session.pk_for(key), at_once=True)
    return Session.objects.get(pk=Session.pk_for(key))


def stop(person, key):
    return person.ok("post", f"{PATH}/{key}/actions", action="stop")["session"]


def methods(adapter):
    return [call[0] for call in adapter.calls]


def test_a_workspace_is_made_followed_and_released(owner, opened, adapter):
    assert step(opened).status == "provisioning"
    _, path, headers, body = adapter.calls[0]
    assert (path, headers["Idempotency-Key"]) == ("/v1/workspaces", "acme-is-101")
    assert set(json.loads(body)) == CREATE_KEYS
    adapter.settle()
    assert step(opened).status == "ready"

    shown = owner.get(f"{PATH}/{opened}")
    assert shown.json()["session"]["adapter"] == "runtime-v1"
    assert "flow=ack" not in shown.text
    assert "cbx_lease77" not in owner.get("/api/fleet").text
    assert owner.get(f"/app/sessions/{opened}").status_code == 200

    assert stop(owner, opened)["status"] == step(opened).status == "stopping"
    adapter.settle()
    assert step(opened).status == "stopped"
    assert methods(adapter) == ["POST", "GET", "DELETE", "DELETE"]


def test_a_retry_sends_the_stored_bytes_and_a_stop_waits_for_it(owner, opened, adapter):
    adapter.faults.extend(["drop", "503"])
    step(opened)
    owner.ok("post", f"{PATH}/{opened}/summary", summary="edited since")
    stop(owner, opened)

    assert step(opened).status == step(opened).status == "stopping"

    assert methods(adapter) == ["POST", "POST", "POST", "DELETE"]
    assert len({call[3] for call in adapter.calls[:3]}) == 1


@pytest.mark.parametrize(
    "conflict", [error(409, "workspace_id_conflict"), (409, {"error": "workspace_id_conflict"})]
)
def test_someone_elses_workspace_is_never_touched(opened, adapter, conflict):
    adapter.answers.append(conflict)

    assert step(opened).status == step(opened).status == "failed"
    assert methods(adapter) == ["POST"]


def test_a_refusal_is_final_only_on_the_first_attempt(owner, opened, adapter):
    adapter.answers.append((400, {"message": "no such size at https://x.test/a token=hunter2"}))
    failed = step(opened)
    assert (failed.status, methods(adapter)) == ("failed", ["POST", "DELETE"])
    assert failed.problem.endswith("no such size at [connection] [credential]")

    second = owner.open_session(runtime="crabbox")["id"]
    adapter.faults.append("drop")
    step(second)
    adapter.answers.append(error(400, "invalid_request"))
    assert step(second).status == "provisioning"


def test_a_failed_workspace_is_released_before_it_counts_as_failed(ready, adapter):
    adapter.workspaces["acme-is-101"] = "error"
    assert step(ready).status == "stopping"
    adapter.settle()
    assert step(ready).status == "failed"


def test_a_workspace_that_has_gone_has_expired(ready, adapter):
    adapter.workspaces.clear()
    assert step(ready).status == "expired"


def test_no_call_goes_to_an_adapter_that_has_moved(owner, ready, adapter, settings):
    settings.ADAPTER = replace(settings.ADAPTER, url=f"{adapter.url}/other")
    stop(owner, ready)

    session = step(ready)

    assert (session.status, methods(adapter)) == ("stopping", ["POST"])
    assert "address has changed" in session.problem


def test_with_no_backend_it_waits_and_says_what_to_set_up(owner, repo, host):
    key = owner.open_session()["id"]
    host.report(key, obstacle="Install bubblewrap.")
    session = owner.ok("get", f"{PATH}/{key}")["session"]
    assert (session["status"], session["lastEvent"]) == ("pending_adapter", "Install bubblewrap.")


def test_a_waiting_crabbox_goes_to_an_adapter_that_is_set_up_later(owner, repo, adapter, settings):
    later, settings.ADAPTER = settings.ADAPTER, Config()
    key = owner.open_session(runtime="crabbox")["id"]
    Session.objects.update(status="pending_adapter", problem="No backend.")
    settings.ADAPTER = later

    reconciling.offer_waiting_to_adapter()

    assert (step(key).status, methods(adapter)) == ("provisioning", ["POST"])


def test_a_mistake_in_the_settings_is_named(owner, repo, adapter, settings):
    settings.ADAPTER = replace(settings.ADAPTER, token="")
    response = owner.send("post", PATH, repo="acme/demo", runtime="crabbox")
    assert response.status_code == 503
    assert "CRABBOX_RUNTIME_ADAPTER_TOKEN" in response.json()["error"]
    assert not Session.objects.exists()


def test_profiles_choose_the_url_and_the_ssh_hand_off(owner, repo, adapter, settings):
    ssh = {"aliasTemplate": "box-{providerResourceId}", "setupCommand": ["join", "{workspaceId}"]}
    profile = Profile.model_validate({"id": "big", "label": "Big", "codexSsh": ssh})
    profiles = {"big": profile, "small": Profile(id="small", label="Small")}
    settings.RUNTIMES = replace(settings.RUNTIMES, profiles=profiles, default_profile="big")
    assert '<option value="small">Small' in owner.get("/app/sessions/new").text
    settings.ADAPTER = replace(settings.ADAPTER, url="", url_template=adapter.url + "/{profile}")
    adapter.first_status = "ready"

    step(key := owner.open_session(runtime="crabbox")["id"])

    assert adapter.calls[0][1] == "/big/v1/workspaces"
    handoff = owner.ok("get", f"{PATH}/{key}")["session"]["codexSsh"]
    assert handoff == {"alias": "box-cbx_lease77", "setupCommand": "join acme-is-101"}
    assert "join acme-is-101" in owner.get(f"/app/sessions/{key}").text


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ({"url": "https://vnc.test/a%2Fb|c#password=x"}, 302),
        ({"connection": {"desktop_url": "https://vnc.test/a%2Fb|c#password=x"}}, 302),
        ({"url": "http://vnc.test/"}, 502),
        ({"url": "javascript:alert(1)"}, 502),
        ({"url": "https://vnc.test/", "expiresAt": "2999-01-01T00:00:00Z"}, 502),
    ],
)
def test_a_desktop_is_a_redirect_to_a_fresh_secure_address(owner, ready, adapter, answer, status):
    adapter.answers.append((200, answer))
    response = owner.get(f"{PATH}/{ready}/vnc")
    assert response.status_code == status
    assert response.get("Location") == (
        "https://vnc.test/a%2Fb|c#password=x" if status == 302 else None
    )


def test_a_native_app_gets_a_vnc_grant_only_if_it_is_sound(owner, maintainer, ready, adapter):
    def ask(person, **changes):
        adapter.answers.clear()
        adapter.answers.append((200, grant | changes))
        app = Program(mint_token("Mac", actor=person.user, scope=Scope.READ)[1])
        return app.post(f"/api/native/v1/sessions/{ready}/native-vnc")

    grant = {
        "schema": "crabbox/native-vnc-grant/v1",
        "brokerUrl": "https://broker.test",
        "leaseId": "lease",
        "ticket": f"native_vnc_{'a' * 32}",
        "expiresAt": (timezone.now() + timedelta(minutes=1)).isoformat(),
    }
    assert ask(owner).status_code == 409
    adapter.answers.clear()
    adapter.extra = {"capabilities": {"nativeVnc": True}}
    step(ready)

    assert ask(owner).json()["grant"]["ticket"] == grant["ticket"]
    assert ask(maintainer).status_code == 404
    for change in ({"brokerUrl": "http://broker.test"}, {"expiresAt": "2999-01-01T00:00:00Z"}):
        assert ask(owner, **change).status_code == 502


def test_a_card_starts_there_with_its_prompt_and_says_what_it_cannot_collect(owner, repo, adapter):
    adapter.first_status = "ready"
    card = owner.act(owner.write_card("Paint the shed", runtime="crabbox"), "start")
    step(key := card["run"]["sessionId"])
    assert "Paint the shed" in json.loads(adapter.calls[0][3])["prompt"]
    assert owner.card(card["id"])["run"]["status"] == "running"

    assert "Its workspace is deleted" in owner.get(f"/app/cards/{card['id']}").text
    follow_up = {"action": "follow_up", "message": "And the door"}
    assert owner.send("post", f"/api/cards/{card['id']}/actions", **follow_up).status_code == 400

    adapter.workspaces["acme-is-101"] = "stopped"
    step(key)

    assert owner.card(card["id"])["run"]["outcome"] == "unknown"
    assert bytes(AdapterWorkspace.objects.get().payload) == b""
    assert owner.card(card["id"])["lane"] == "Human Review"
    assert "cannot collect its changes" in owner.get(f"/app/cards/{card['id']}").text


@pytest.mark.parametrize(
    ("prompt", "fields", "runtime"),
    [
        ("Check it on a GPU", {}, "crabbox"),
        ("Make it perfect", {}, "container"),
        ("Check it on a GPU", {"profile": "lean"}, "container"),
        ("Check it on a GPU", {"runtime": "container"}, "container"),
    ],
)
def test_a_cue_word_chooses_a_crabbox_where_one_would_do(
    owner, repo, adapter, prompt, fields, runtime
):
    assert owner.act(owner.write_card(prompt, **fields), "start")["run"]["runtime"] == runtime


def test_a_cue_word_is_ignored_where_no_crabbox_can_be_had(owner, repo, adapter, settings):
    settings.ADAPTER = replace(settings.ADAPTER, token="")
    assert owner.act(owner.write_card("Fix perf"), "start")["run"]["runtime"] == "container"


def read(**body):
    return describe(
        {"id": "w", "status": "ready"} | body, remote_id="w", profile="p", held={"logs": True}
    )


def test_a_body_is_read_in_each_of_its_spellings():
    nested = {"workspace": {"workspace_id": "w", "state": " RUNNING ", "lease_id": "L"}}
    found = describe(nested, remote_id="w", profile="p", held={})
    assert (found.status, found.provider_resource_id) == ("ready", "L")
    assert read(expiresAt=1e9).expires_at == read(expires_at=1e12).expires_at
    assert (
        read(expiresAt="2001-09-09T01:46:40.000000001Z").expires_at
        == read(expiresAt=1e9).expires_at
    )
    assert read(terminal={"url": "wss://a.test/t"}).capabilities == {"logs": True, "terminal": True}
    assert read(attachUrl="ws://a.test/t").attach_url == ""
    assert not any(read(capabilities=None, attachUrl="wss://a.test/t").capabilities.values())
    on = {name for name, has in read(features=["pty", "webvnc"]).capabilities.items() if has}
    assert on == {"terminal", "vnc", "desktop", "logs"}


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"id": "other"}},
        {"status": "pending_adapter"},
        {"profile": "q"},
        {"expiresAt": "soon"},
        {"expiresAt": True},
    ],
)
def test_a_body_that_is_not_ours_or_not_clear_is_refused(body):
    with pytest.raises(InvalidBody):
        read(**body)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (r"dial wss:\/\/a.test\/x?k=1 failed", "dial [connection] failed"),
        ("Authorization: Bearer abc.def sent", "[credential] sent"),
        ('bad "api_key": "a b" here', 'bad "[credential] here'),
        ("lease cbx_12 of cbx_123\x1b[2J\n gone", "lease [workspace] of [workspace] [2J gone"),
        ("x" * 600, "x" * 500),
    ],
)
def test_what_an_adapter_says_is_redacted(said, shown):
    assert redact_adapter_text(said, [], ["cbx_12", "cbx_123"]) == shown


class Crash(BaseException):
    pass


def test_no_workspace_is_leaked_made_twice_or_wrongly_deleted(owner, repo, adapter, monkeypatch):
    monkeypatch.setattr(client, "SECONDS", 0.3)
    real_call, which = client._call, st.integers(0, 1)

    class Fleet(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            adapter.reset()
            self.savepoint = transaction.savepoint()
            self.keys = [owner.open_session(runtime="crabbox")["id"] for _ in range(2)]
            self.may_delete, self.foreign = set(), set()

        def remote(self, number):
            return f"acme-{self.keys[number].lower()}"

        @rule(number=which)
        def a_stranger_has_the_id(self, number):
            if (key := self.remote(number)) not in adapter.workspaces:
                adapter.workspaces[key], adapter.bodies[key] = "ready", b"theirs"
                self.foreign.add(key)

        @rule(
            number=which, faults=st.lists(st.sampled_from(["", *AFTERWARDS, *INSTEAD]), max_size=2)
        )
        def reconcile(self, number, faults):
            adapter.faults.extend(faults)
            step(self.keys[number])
            adapter.faults.clear()

        @rule(number=which, sent=st.booleans())
        def crash(self, number, sent):
            def call(*arguments):
                if sent:
                    real_call(*arguments)
                raise Crash

            with patch.object(client, "_call", call):
                try:
                    step(self.keys[number])
                except Crash:  # A killed worker leaves its claim, which has since run out.
                    AdapterWorkspace.objects.update(
                        busy_until=timezone.now() - timedelta(seconds=1)
                    )

        @rule(number=which)
        def a_person_stops_it(self, number):
            owner.send("post", f"{PATH}/{self.keys[number]}/actions", action="stop")
            self.may_delete.add(self.remote(number))

        @rule(number=which)
        def the_workspace_fails(self, number):
            if (key := self.remote(number)) in adapter.held() - self.foreign:
                adapter.workspaces[key] = "failed"
                self.may_delete.add(key)

        @rule()
        def time_passes(self):
            adapter.settle()

        @invariant()
        def nothing_is_made_twice_or_wrongly_deleted(self):
            deleted = {
                path.rpartition("/")[2] for verb, path, *_ in adapter.calls if verb == "DELETE"
            }
            assert deleted <= self.may_delete - self.foreign
            assert set(adapter.made.values()) <= {1}

        @invariant()
        def an_ended_session_holds_nothing(self):
            ended = {
                f"acme-{each.key.lower()}" for each in Session.objects.all() if each.is_finished
            }
            assert not ended & adapter.held() - self.foreign

        def teardown(self):
            try:
                for number in (0, 1):
                    self.a_person_stops_it(number)
                    for _ in range(3):
                        session = step(self.keys[number])
                        adapter.settle()
                    assert session.is_finished
                assert adapter.held() == self.foreign
            finally:
                transaction.savepoint_rollback(self.savepoint)

    quick = examples(
        max_examples=25,
        stateful_step_count=12,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Fleet, settings=quick)
