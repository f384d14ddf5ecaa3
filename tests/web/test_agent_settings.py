import io
import json
import re
import zipfile
from html import unescape

import httpx
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from admin_policy.models import AuditEvent
from crabfleet import environment
from sessions import chatgpt
from sessions.models import ChatGptPlan, McpServer, Skill
from tests.support.openai_auth import OpenAiAuth

PAGE = "/app/settings/agents"
SKILL = b"---\nname: tides\ndescription: Reads tides\n---\nLook up."


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def add_skill(person, content):
    return person.post(PAGE, {"action": "add_skills", "skill": SimpleUploadedFile("x", content)})


def test_a_persons_set_up_reaches_their_own_sandboxes_only(owner, maintainer, host, repo):
    add_skill(owner, zipped({"pack/a/skill.md": b"\xef\xbb\xbf" + SKILL, "pack/a/bin/run": "#!"}))
    owner.post(PAGE, {"action": "save_preferences", "instructions": "Be brief", "effort": " High"})
    owner.post(PAGE, {"action": "add_servers", "servers": '"git": {"command": "uvx"},'})

    mine, theirs = (host.order(each.open_session()["id"]).json() for each in (owner, maintainer))

    assert set(mine["skills"]) == {"tides/SKILL.md", "tides/bin/run"}
    assert (mine["setup"]["effort"], mine["setup"]["instructions"]) == ("high", "Be brief")
    assert mine["setup"]["mcp_servers"] == {"git": {"command": "uvx", "args": [], "env": {}}}
    assert (theirs["skills"], theirs["setup"]["mcp_servers"], theirs["setup"]["effort"]) == (
        {},
        {},
        "",
    )


def test_only_its_owner_removes_a_skill_or_a_server_and_that_is_audited(owner, maintainer):
    add_skill(owner, SKILL)
    owner.post(PAGE, {"action": "add_servers", "servers": '"tides": {"command": "uvx"}'})
    removals = AuditEvent.objects.filter(action__endswith=".removed").values_list(
        "action", "target"
    )

    def remove_both(person):
        for kind in ("skill", "server"):
            person.post(PAGE, {"action": "remove", "kind": kind, "name": "tides"})
        return Skill.objects.count(), McpServer.objects.count(), set(removals.all())

    assert remove_both(maintainer) == (1, 1, set())
    assert remove_both(owner) == (
        0,
        0,
        {("skill.removed", "tides"), ("mcp_server.removed", "tides")},
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Just words", "needs front matter"),
        (b"---\nname: ../x\ndescription: y\n---\n", "needs front matter"),
        (b"---\nname: [\n---\n", "not valid YAML"),
        (zipped({"README.md": ""}), "has no SKILL.md"),
        (zipped({"SKILL.md": SKILL, "../../etc/passwd": ""}), "cannot be used"),
        (zipped({"SKILL.md": SKILL, "a": "", "a/b": ""}), "cannot be used"),
        (zipped({"SKILL.md": SKILL, "bomb": b"0" * 3_000_000}), "at most 500 files and 2 MiB"),
        (b"PK broken", "cannot be read"),
    ],
    ids=range(8),
)
def test_a_bad_skill_is_refused_with_the_cause(owner, content, cause):
    assert cause in add_skill(owner, content).text
    assert not Skill.objects.exists()


@pytest.mark.parametrize(
    "servers",
    ["[", "{}", {"a b": {"command": "x"}}, {"a": {}}, {"a": {"url": "file:///x"}}, {"a": 1}],
    ids=range(6),
)
def test_bad_mcp_servers_are_refused_and_what_was_typed_stays(owner, servers):
    text = servers if isinstance(servers, str) else json.dumps(servers)
    response = owner.post(PAGE, {"action": "add_servers", "servers": text})

    assert (response.status_code, text in unescape(response.text)) == (400, True)
    assert not McpServer.objects.exists()


def test_an_agent_that_cannot_run_says_what_to_do(owner, repo):
    assert (
        "crabfleet agents install claude" in owner.open_session(agent="claude")["completionReason"]
    )
    assert "Claude Code (not installed)" in owner.get("/app/cards/new").text
    for fields in ({"agent": "nobody"}, {"model": "--help me"}):
        response = owner.send("post", "/api/cards", repo="acme/demo", prompt="x", **fields)
        assert (response.status_code, next(iter(fields)) in response.text) == (400, True)


@pytest.fixture
def auth(settings):
    with OpenAiAuth(set()) as auth:
        settings.OPENAI_AUTH_URL = auth.url
        yield auth


def address_after_signing_in(person):
    page = person.post(PAGE, {"action": "sign_in"}).text
    link = unescape(re.search(r'href="([^"]*/authorize[^"]*)"', page)[1])
    return httpx.get(link, trust_env=False).headers["Location"]


def test_from_another_machine_the_address_is_pasted_and_works_once(owner, maintainer, auth):
    finish = {"action": "finish_sign_in", "address": f" {address_after_signing_in(owner)}\n"}
    address_after_signing_in(maintainer)

    assert [who.post(PAGE, finish).status_code for who in (maintainer, owner, owner)] == [
        400,
        302,
        400,
    ]
    assert chatgpt.access_for(owner.user).key == auth.issued[0]
    assert chatgpt.access_for(maintainer.user) is None
    assert "plan-" not in str(list(ChatGptPlan.objects.values()))

    owner.post(PAGE, {"action": "sign_out"})
    assert not [grant for grant in auth.grants if grant.startswith("plan-refresh")]


def test_an_outage_at_openai_signs_nobody_out_but_a_refusal_does(owner, auth):
    owner.post(PAGE, {"action": "finish_sign_in", "address": address_after_signing_in(owner)})

    def access_when_due(**times):
        ChatGptPlan.objects.update(refresh_at=timezone.now(), **times)
        return chatgpt.access_for(owner.user)

    auth.is_down = True
    assert access_when_due().key == auth.issued[0]
    assert "not answering" in access_when_due(expires_at=timezone.now()).problem
    auth.is_down = False
    assert access_when_due().key == auth.issued[1]
    auth.grants.clear()
    assert "Sign in again" in access_when_due().problem


def test_previews_are_off_on_a_public_address_until_they_have_a_domain(settings, owner, host, repo):
    host.beat(key := owner.open_session(command="bash")["id"])
    link = f"/app/sessions/{key}/ports/3000"
    assert "CRABFLEET_PREVIEW_URL" in owner.get(link).text

    settings.PREVIEW_URL = "https://apps.example.net"
    assert owner.get(link)["Location"].startswith(f"https://{key.lower()}-3000.apps.example.net/")


@pytest.mark.parametrize(
    ("preview", "allowed"),
    [
        ("https://*.Previews.CO.uk/", True),
        ("https://apps.example.co.uk", False),
        ("https://co.uk", False),
        ("https://10.0.0.1", False),
    ],
)
def test_the_preview_domain_is_never_part_of_our_own_site(monkeypatch, preview, allowed):
    monkeypatch.setenv("CRABFLEET_PREVIEW_URL", preview)
    if allowed:
        assert environment.preview_url("https://fleet.example.co.uk") == "https://previews.co.uk"
    else:
        with pytest.raises(environment.BadSetting):
            environment.preview_url("https://fleet.example.co.uk")
