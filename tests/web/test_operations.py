"""Readiness, metrics, request ids, and rotating the encryption key."""

import logging
import os
import subprocess
import sys
import threading
import uuid

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from admin_policy.datadir import DataDir
from admin_policy.encryption import seal, unseal
from admin_policy.errors import Unavailable
from admin_policy.models import Credential, User
from crabfleet.operations import keys, readiness
from sessions import chatgpt
from sessions.models import ChatGptPlan, Machine
from tests.web.conftest import Program


@pytest.fixture(autouse=True)
def _fresh_findings(monkeypatch):
    monkeypatch.setattr(readiness, "FRESH_SECONDS", -1)
    monkeypatch.setattr(readiness, "PATIENCE_SECONDS", 60)


def scrape(settings):
    text = Program(settings.METRICS_TOKEN).get("/metrics").text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return {(each.name, *each.labels.values()): each.value for each in samples}, text


def test_readiness_names_the_part_that_fails_and_logs_why(client, settings, tmp_path, caplog):
    assert set(client.get("/readyz").json().values()) == {"ok"}
    (tmp_path / "a file").touch()
    broken = {
        "BACKEND": "django.core.files.storage.FileSystemStorage",
        "OPTIONS": {"location": tmp_path / "a file"},
    }
    settings.STORAGES = settings.STORAGES | {"default": broken}

    response = client.get("/readyz")

    parts = {"database": "ok", "migrations": "ok", "broker": "ok", "storage": "failing"}
    assert (response.status_code, response.json()) == (503, parts)
    assert "a file" in caplog.text
    assert scrape(settings)[0]["crabfleet_ready", "storage"] == 0


def test_a_part_that_hangs_fails_and_is_not_tried_twice_at_once(client, monkeypatch):
    attempts, released = [], threading.Event()
    trial = readiness.Trial("storage", lambda: (attempts.append(1), released.wait()))
    monkeypatch.setattr(readiness, "TRIALS", [trial])
    monkeypatch.setattr(readiness, "PATIENCE_SECONDS", 0)

    assert [client.get("/readyz").status_code for _ in range(3)] == [503] * 3
    under_way = trial.result()
    released.set()
    assert (under_way.result(), attempts) == (True, [1])


def test_liveness_asks_nothing_of_the_database(owner, django_assert_num_queries):
    with django_assert_num_queries(0):
        assert owner.get("/healthz").text == "ok"


def test_metrics_count_the_work_and_hold_nobodys_words(owner, running, settings):
    before, _ = scrape(settings)
    running()
    owner.write_card("A private plan")
    owner.get("/app/a-private-path")
    another_process = "from crabfleet.operations.request_times import note; note('page', 404, 1)"
    variables = os.environ | {"DJANGO_SETTINGS_MODULE": "crabfleet.settings"}
    subprocess.run([sys.executable, "-c", another_process], env=variables, check=True)

    after, text = scrape(settings)

    assert (after["crabfleet_cards", "Running"], after["crabfleet_cards", "Todo"]) == (1, 1)
    assert (after["crabfleet_sessions", "ready"], after["crabfleet_runs", "running"]) == (1, 1)
    missing = ("crabfleet_request_seconds_count", "page", "4xx")
    assert after[missing] - before.get(missing, 0) == 2
    assert [word for word in ("private", "acme", "owner", "IS-1", "CY-1") if word in text] == []
    assert Program("a guess").get("/metrics").status_code == 401


def test_a_request_is_logged_by_its_route_under_an_id(owner, caplog):
    caplog.set_level(logging.INFO, "crabfleet")
    given = owner.get("/ssh/link/c0de?token=t0ken", headers={"X-Request-ID": "from-the-proxy"})
    unusable = Client().get("/login", headers={"X-Request-ID": "a b\x1b"})

    assert given["X-Request-ID"] == "from-the-proxy"
    assert len(unusable["X-Request-ID"]) == 32
    assert caplog.messages == ["GET /ssh/link/<code>", "GET /login"]


@pytest.fixture
def stored_key(settings, tmp_path, monkeypatch):
    """The key is the data directory's, as it is by default."""
    monkeypatch.delenv(keys.VARIABLE)
    settings.DATA_DIR = DataDir(tmp_path)
    settings.ENCRYPTION_KEY = settings.DATA_DIR.secret("encryption-key")


def store_secrets(user):
    User.objects.filter(pk=user.pk).update(sealed_github_token=seal("gho_token"))
    Credential.objects.create(kind=Credential.Kind.GITHUB, sealed_secret=seal("ghp_token"))


def secrets():
    return sorted(unseal(each.value) for each in keys.sealed_values())


@pytest.mark.usefixtures("stored_key")
def test_a_rotation_that_is_cut_short_loses_nothing_and_can_be_repeated(owner, settings):
    store_secrets(owner.user)
    updates = []

    def die_at_the_second_update(execute, sql, *rest):
        updates.extend([sql] if sql.startswith("UPDATE") else [])
        if len(updates) == 2:
            raise KeyboardInterrupt
        return execute(sql, *rest)

    with connection.execute_wrapper(die_at_the_second_update), pytest.raises(KeyboardInterrupt):
        call_command("rotate_key")
    assert secrets() == ["gho_token", "ghp_token"]

    assert "again: 2." in call_command("rotate_key")
    sealed_since = seal("by a process that began with the old key")
    (settings.DATA_DIR.root / "secrets/retired-encryption-keys").unlink()
    settings.ENCRYPTION_KEY = settings.DATA_DIR.secret("encryption-key")
    assert secrets() == ["gho_token", "ghp_token"]
    assert unseal(sealed_since)


@pytest.mark.usefixtures("stored_key")
def test_no_key_is_made_that_other_machines_would_lack(settings):
    Machine.objects.create(pk=uuid.uuid4(), name="another")

    with pytest.raises(CommandError, match="Other machines would not get"):
        call_command("rotate_key")
    assert settings.DATA_DIR.encryption_keys() == [settings.ENCRYPTION_KEY]


def test_a_key_in_the_environment_is_rotated_by_way_of_the_spare(owner, settings):
    store_secrets(owner.user)
    old, settings.ENCRYPTION_KEY = settings.ENCRYPTION_KEY, "the new one"
    with pytest.raises(CommandError, match="No key here opens"):
        call_command("rotate_key")

    settings.SPARE_ENCRYPTION_KEY = old
    assert secrets() == ["gho_token", "ghp_token"]
    assert "again: 2." in call_command("rotate_key")
    assert "again: 0." in call_command("rotate_key")

    settings.SPARE_ENCRYPTION_KEY = ""
    assert secrets() == ["gho_token", "ghp_token"]
    settings.ENCRYPTION_KEY = old
    with pytest.raises(Unavailable):
        secrets()


def test_a_rotation_keeps_a_credential_that_is_replaced_meanwhile(owner):
    store_secrets(owner.user)
    read_before = list(keys.sealed_values())
    Credential.objects.update(sealed_secret=seal("ghp_newer"))

    for each in read_before:
        each.seal_again()

    assert secrets() == ["gho_token", "ghp_newer"]


@pytest.mark.usefixtures("stored_key")
def test_a_plans_single_use_token_survives_a_rotation_during_its_refresh(owner, monkeypatch):
    long_ago = dict.fromkeys(["expires_at", "refresh_at"], "2020-01-01T00:00Z")
    ChatGptPlan.objects.create(owner=owner.user, sealed_refresh_token=seal("first"), **long_ago)

    def answer_after_a_rotation(**form):
        call_command("rotate_key")
        return {"access_token": "access", "refresh_token": "second"}

    monkeypatch.setattr(chatgpt, "_ask_for_tokens", answer_after_a_rotation)

    assert chatgpt.access_for(owner.user).key == "access"
    assert secrets() == ["access", "second"]
