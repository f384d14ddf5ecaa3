"""These tests call Django in this process. No host runs, so they send its reports themselves."""

import gzip
import json
import uuid
import zlib

import pytest
from django.apps import apps
from django.core.management.color import no_style
from django.db import connection
from django.test import Client

from admin_policy.models import AllowEntry, Role, User
from admin_policy.repos import enable_repo
from admin_policy.signin import throttling
from crabfleet import doctor
from sessions import host_client
from sessions.wire.job import Outcome, Status
from sessions.wire.reports import ChangedFile, Changes, Report, Result
from tests.support import services
from tests.support.stack import chosen_stack


class JsonClient(Client):
    def send(self, method, path, /, **body):
        return getattr(self, method)(path, body, content_type="application/json")

    def ok(self, method, path, /, **body):
        response = self.send(method, path, **body)
        assert response.status_code in (200, 201), response.content
        return response.json()


class Program(JsonClient):
    def __init__(self, token, **headers):
        super().__init__(
            headers=services.bearer(token) | {k.replace("_", "-"): v for k, v in headers.items()}
        )


class Person(JsonClient):
    """A signed-in browser that sends JSON."""

    def __init__(self, login, role):
        super().__init__()
        subject = f"github:{zlib.crc32(login.encode())}"
        self.user = User.objects.create(subject=subject, login=login, role=role, checked_org="")
        AllowEntry.objects.create(value=f"@{login}", role=role, account=self.user)
        self.force_login(self.user)

    def write_card(self, prompt="Fix it", **fields):
        return self.ok("post", "/api/cards", **{"repo": "acme/demo", "prompt": prompt} | fields)[
            "card"
        ]["id"]

    def card(self, key):
        return self.ok("get", f"/api/cards/{key}")["card"]

    def act(self, key, action, **fields):
        return self.ok("post", f"/api/cards/{key}/actions", action=action, **fields)["card"]

    def open_session(self, **fields):
        return self.ok("post", "/api/interactive-sessions", **{"repo": "acme/demo"} | fields)[
            "session"
        ]


class Host(Client):
    def __init__(self, settings):
        super().__init__(
            headers={"Authorization": f"Bearer {settings.DATA_DIR.secret('host-token')}"}
        )

    def order(self, session):
        return self.get(f"/internal/sessions/{session}")

    def report(self, session, **fields):
        body = Report(session_id=session, **fields).model_dump_json()
        assert self.post(f"/internal/sessions/{session}", body, "application/json").status_code in (
            204,
            410,
        )

    def beat(self, session, **fields):
        self.report(session, status=Status("unattended", thread_id="0123abcd", **fields))

    def record(self, session, *outputs, starts=0):
        """A chapter, with a second between one output and the next."""
        events = [(starts + second, "o", text) for second, text in enumerate(outputs)]
        lines = "".join(f"{json.dumps(line)}\n" for line in [(starts, 80, 24, ""), *events])
        self.report(session, chapter=gzip.compress(lines.encode()))

    def end(self, session, ending="finished", paths=("a.txt",), commit="b" * 40, **fields):
        files = [ChangedFile(path=path, status="added", additions=1) for path in paths]
        totals = {"file_count": len(files), "additions": len(files), "deletions": 0}
        changes = Changes(base_commit="a" * 40, head_commit=commit, files=files, **totals)
        self.report(session, result=Result(outcome=Outcome(ending, **fields), changes=changes))


@pytest.fixture(autouse=True)
def _deployment(db, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(host_client, "RESTART_SECONDS", 0)  # Neither will ever answer.
    monkeypatch.setattr(doctor, "WORKER_SECONDS", 0)
    with connection.cursor() as cursor:  # PostgreSQL does not roll its sequences back.
        if resets := connection.ops.sequence_reset_sql(no_style(), apps.get_models()):
            cursor.execute("".join(resets))
    throttling.BY_ADDRESS.forget()
    throttling.BY_CREDENTIAL.forget()
    settings.OPENAI_API_KEY = "sk-test"
    settings.GITHUB_CLIENT_ID = "client"
    settings.OPENCLAW_TOKEN, settings.MULTICODEX_TOKEN = services.OPENCLAW, services.MULTICODEX
    settings.PROVISION_TOKEN = services.PROVISION
    place = uuid.uuid4().hex if chosen_stack() else tmp_path / "archives"
    archives = {**settings.STORAGES["default"]["OPTIONS"], "location": place}
    settings.STORAGES = settings.STORAGES | {
        "default": settings.STORAGES["default"] | {"OPTIONS": archives}
    }


@pytest.fixture
def owner():
    return Person("owner", Role.OWNER)


@pytest.fixture
def maintainer():
    return Person("maintainer", Role.MAINTAINER)


@pytest.fixture
def host(settings):
    return Host(settings)


@pytest.fixture
def repo(owner, source):
    return enable_repo("acme/demo", actor=owner.user, clone_url=str(source))


@pytest.fixture
def running(owner, host, repo):
    """Starts a card and its agent. Gives the keys of the card and of its session."""

    def start(person=owner):
        card = person.act(person.write_card(), "start")
        host.beat(card["run"]["sessionId"])
        return card["id"], card["run"]["sessionId"]

    return start
