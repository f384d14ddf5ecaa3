"""Archives, retention, clean-up and reconciliation."""

import json
from datetime import timedelta

import boto3
import pytest
from django.core.files.storage import default_storage
from django.utils import timezone
from moto import mock_aws

from cards.models import Card, Lane
from crabfleet import backing_settings, tasks
from sessions import archive, cleanup, reconciling
from sessions.actions import log_event
from sessions.models import Archive, Chapter, Checkpoint, SavedWork, Session, Usage, Workspace
from sessions.wire.calls import Discard
from sessions.wire.reports import Spending


@pytest.fixture
def discarded(monkeypatch):
    """No host runs here, so this is what it would have been told to remove."""
    calls = []
    monkeypatch.setattr(cleanup, "call_host", lambda call, machine: calls.append(call))
    return lambda: {call.workspace for call in calls if isinstance(call, Discard)}


@pytest.fixture
def ended(owner, host, repo):
    def ended(days_ago, key=None, **result):
        key = key or owner.open_session(command="bash")["id"]
        host.beat(key)
        host.record(key, "lighthouse")
        host.end(key, **result)
        sessions = Session.objects.filter(pk=Session.pk_for(key))
        sessions.update(stopped_at=timezone.now() - timedelta(days=days_ago))
        archive.refresh_archives()
        return sessions.get()

    return ended


UNCHANGED = {"paths": (), "commit": "a" * 40}


def stored(session, name):
    with default_storage.open(session.stored_as(name)) as file:
        return file.read().decode()


def test_an_archive_is_refreshed_while_live_and_made_final_once(owner, host, repo):
    session = Session.objects.get(pk=Session.pk_for(owner.open_session(command="bash")["id"]))
    counts = []
    for events in (0, 5, 15):
        for _ in range(events):
            log_event(session, "something")
        archive.refresh_archives()
        counts.append(len(stored(session, "events.ndjson").splitlines()))
    assert counts == [1, 1, 21]

    host.end(session.key)
    archive.write_archive(session.pk)
    final = Archive.objects.values().get()
    log_event(session, "afterwards")
    archive.write_archive(session.pk)
    archive.refresh_archives()

    assert Archive.objects.values().get() == final
    assert json.loads(stored(session, "summary.json"))["status"] == "stopped"
    assert "afterwards" not in stored(session, "transcript.md")


def test_history_can_be_kept_in_a_bucket(settings, monkeypatch, owner, ended, discarded):
    monkeypatch.setenv("CRABFLEET_STORAGE_URL", "s3://fleet/history/")
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    with mock_aws():
        bucket = boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket="fleet")
        settings.STORAGES = settings.STORAGES | {"default": backing_settings.storage(None)}
        session = ended(31)

        assert f"history/sessions/{session}/events.ndjson" in [
            each.key for each in bucket.objects.all()
        ]
        page = owner.get(f"/app/sessions/{session}/archive/events.ndjson")
        assert b"session created" in b"".join(page.streaming_content)
        assert owner.get(f"/api/interactive-sessions/{session}/transcript").status_code == 200
        tasks.apply_retention()
        assert list(bucket.objects.all()) == []


def test_retention_removes_history_past_its_date_and_no_other(owner, ended, running, discarded):
    old, recent = ended(31), ended(29)
    Session.objects.filter(pk=Session.pk_for(running()[1])).update(created_at=old.stopped_at)
    files = [chapter.stored_as for chapter in Chapter.objects.order_by("pk")]
    files += [each.stored_as("transcript.md") for each in (old, recent)]

    tasks.apply_retention()
    archive.refresh_archives()

    assert [default_storage.exists(name) for name in files] == [False, True, False, True]
    assert [event.message for event in old.events.all()] == ["history removed after 30 days"]
    assert (SavedWork.objects.count(), discarded()) == (2, set())
    assert "passed the retention period" in owner.get(f"/app/sessions/{old}/replay").text


def test_retention_never_removes_the_only_copy_of_work(owner, host, ended, running, discarded):
    unchanged, pushed = ended(31, **UNCHANGED), ended(31)
    Workspace.objects.filter(pk=pushed.workspace_id).update(pushed_commit="b" * 40)
    (done_card, done_key), (_, open_key) = running(), running()
    of_done_card = ended(31, done_key, **UNCHANGED)
    Card.objects.filter(pk=Card.pk_for(done_card)).update(lane=Lane.DONE)

    ended(31, open_key, **UNCHANGED)
    ended(31)
    ended(29, **UNCHANGED)
    ended(31, note="Left in the workspace: a git stash.", **UNCHANGED)
    Checkpoint.objects.create(session=ended(31, **UNCHANGED), stored_as="x", size=1)
    SavedWork.objects.filter(session=ended(31, **UNCHANGED)).delete()  # It could not be saved.
    owner.ok("post", f"/api/interactive-sessions/{ended(31, **UNCHANGED)}/actions", action="resume")

    tasks.apply_retention()

    assert discarded() == {str(each.workspace_id) for each in (unchanged, pushed, of_done_card)}
    resumed = owner.send("post", f"/api/interactive-sessions/{pushed}/actions", action="resume")
    assert "were removed" in resumed.json()["error"]
    follow_up = owner.act(done_card, "follow_up", message="More")
    assert host.order(follow_up["run"]["sessionId"]).json()["job"]["prompt"] == "Fix it\n\nMore"


def test_cleaning_up_keeps_what_matters_unless_forced(owner, maintainer, host, ended, running):
    key = owner.open_session(command="bash")["id"]
    reply = {"id": "0" * 32, "time": 0, "model": "m", "input_tokens": 1}
    host.report(key, spending=[Spending(**reply, cached_tokens=0, output_tokens=1)])
    spent, unpushed, of_card = ended(0, key, **UNCHANGED), ended(0), ended(0, running()[1])
    live = owner.open_session(command="bash")["id"]
    path = "/api/interactive-sessions/cleanup"

    assert maintainer.ok("post", path, ids=[spent.key], force=True)["removedIds"] == []
    everything = owner.ok("post", path, force=True)
    named = owner.ok("post", path, ids=[unpushed.key, of_card.key, live], force=True)

    assert everything["removedIds"] == [spent.key]
    assert list(everything["kept"]) == [unpushed.key, of_card.key]
    assert named["removedIds"] == [unpushed.key]
    assert {each["id"] for each in named["state"]["interactiveSessions"]} == {of_card.key, live}
    assert Usage.objects.count() == 1  # Or cleaning up would reset a budget.
    assert owner.get("/api/search?q=lighthouse").json()["hits"][0]["sessionId"] == of_card.key
    assert len(owner.get("/api/search?q=lighthouse").json()["hits"]) == 1


def test_reconciliation_takes_sessions_in_turn(monkeypatch, owner, repo):
    keys, asked = [owner.open_session(command="bash")["id"] for _ in range(3)], []
    monkeypatch.setattr(reconciling, "BATCH", 2)
    monkeypatch.setattr(reconciling, "nudge", lambda machine, keys: asked.append(keys))

    reconciling.reconcile_batch()
    reconciling.reconcile_batch()

    assert [len(batch) for batch in asked] == [2, 2]
    assert {*asked[0], *asked[1]} == set(keys)


def test_opening_a_silent_session_reconciles_it_once(
    owner, repo, django_capture_on_commit_callbacks
):
    path = f"/api/interactive-sessions/{owner.open_session(command='bash')['id']}"
    with django_capture_on_commit_callbacks() as nudges:
        assert owner.ok("get", path)["session"]["lastReconciledAt"] is None
        Session.objects.update(created_at=timezone.now() - timedelta(minutes=1))
        assert owner.ok("get", path)["session"]["lastReconciledAt"]
        owner.ok("get", path)

    assert len(nudges) == 1
