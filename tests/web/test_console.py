"""The allowlist, the owner's console, and personal settings."""

import re

import pytest
from django.contrib import admin
from django.test import Client
from django.urls import reverse

from admin_policy.models import AllowEntry, AuditEvent, Credential
from cards.models import Card
from crabfleet import tasks
from sessions.models import AgentProfile, ModelPrice, Session

PRIVATE = "zebra"


def act_in_admin(person, model, action, *rows):
    data = {"action": action, "_selected_action": [row.pk for row in rows], "post": "yes"}
    return person.post(f"/admin/{model}/", data, follow=True)


def audited(action):
    return list(AuditEvent.objects.filter(action=action).values_list("actor", "target"))


def test_the_allowlist_is_set_through_the_api_and_shown_to_owners_only(owner, maintainer):
    owner.ok("post", "/api/admin/allow", value="Acme/Core")
    state = owner.ok("post", "/api/admin/allow", value="@acme/core", role="Viewer")

    assert {"value": "@acme/core", "role": "viewer"} in state["allow"]
    assert maintainer.get("/api/state").json()["allow"] == []
    assert len(owner.ok("delete", "/api/admin/allow/%40acme%2Fcore")["allow"]) == 2
    assert owner.send("post", "/api/admin/allow", value="two words").status_code == 400


def test_a_role_change_applies_at_once_and_removal_is_for_good(owner, maintainer, repo):
    script = Client(
        headers={
            "Authorization": f"Bearer {maintainer.ok('post', '/api/tokens', name='x')['token']}"
        }
    )
    other_browser = Client()
    other_browser.force_login(maintainer.user)

    owner.ok("post", "/api/admin/allow", value="maintainer", role="viewer")
    assert maintainer.send("post", "/api/cards", repo="acme/demo", prompt="x").status_code == 403
    owner.ok("delete", "/api/admin/allow/@maintainer")
    assert [maintainer.get("/api/session").status_code for _ in range(2)] == [403, 401]
    owner.ok("post", "/api/admin/allow", value="maintainer")

    assert [each.get("/api/session").status_code for each in (other_browser, script)] == [401, 401]
    assert audited("user.removed") == [("owner", "maintainer")]


def test_many_entries_are_pasted_at_once_or_none_is(owner):
    def paste(text):
        return owner.post(
            "/admin/admin_policy/allowentry/add/", {"entries": text, "role": "viewer"}, follow=True
        )

    assert "line 2: “Ada” may be a name" in paste("@grace\r\nAda Lovelace").text
    assert AllowEntry.objects.count() == 1
    assert (
        "Allowed 3: @grace, @acme/core, ada@example.test"
        in paste("@Grace, @acme/core\r\nAda <ada@example.test> owner").text
    )
    assert dict(AllowEntry.objects.values_list("value", "role")) == {
        "@owner": "owner",
        "@grace": "viewer",
        "@acme/core": "viewer",
        "ada@example.test": "owner",
    }


def test_an_owner_cannot_lock_themselves_out(owner):
    owner.post("/admin/admin_policy/allowentry/add/", {"entries": "@owner", "role": "viewer"})

    assert "your own owner role" in owner.delete("/api/admin/allow/owner").json()["error"]
    assert owner.get("/admin/").status_code == 200


def test_a_removed_persons_links_grants_and_queue_end_with_them(owner, maintainer, host, running):
    owner.ok("put", "/api/admin/policy", cap=1)
    _, busy = running()
    owner.ok("post", f"/api/interactive-sessions/{busy}/grants", principal="maintainer")
    queued = maintainer.act(maintainer.write_card(), "start")["id"]
    shell = maintainer.open_session()["id"]
    link = maintainer.ok("post", f"/api/interactive-sessions/{shell}/actions", action="share_link")[
        "shareUrl"
    ]

    owner.ok("delete", "/api/admin/allow/maintainer")
    host.end(busy)
    owner.ok("post", "/api/admin/allow", value="maintainer")

    assert Card.objects.get(pk=Card.pk_for(queued)).run.session is None
    assert Client().get(link).status_code == 404
    assert owner.ok("get", f"/api/interactive-sessions/{busy}/grants")["grants"] == []


def test_deleting_an_entry_in_admin_removes_the_person(owner, maintainer):
    act_in_admin(
        owner,
        "admin_policy/allowentry",
        "delete_selected",
        AllowEntry.objects.get(value="@maintainer"),
    )

    assert maintainer.get("/api/session").status_code == 403


def test_an_owner_can_suspend_someone_but_not_themselves(owner, maintainer):
    response = act_in_admin(owner, "admin_policy/user", "suspend", owner.user, maintainer.user)

    assert "you cannot suspend yourself" in response.text
    assert [each.get("/api/session").status_code for each in (owner, maintainer)] == [200, 403]


@pytest.fixture
def private_work(maintainer, host, repo):
    card = maintainer.act(
        maintainer.write_card(f"{PRIVATE} prompt", title=f"{PRIVATE} title"), "start"
    )
    session = card["run"]["sessionId"]
    host.beat(session, last_line=f"{PRIVATE} line")
    host.end(
        session, "failed", paths=[PRIVATE], summary=f"{PRIVATE} summary", reason=f"{PRIVATE} reason"
    )
    maintainer.act(card["id"], "follow_up", message=f"{PRIVATE} again")
    maintainer.open_session(command=f"echo {PRIVATE}", prompt=PRIVATE)
    maintainer.post("/app/settings", {"action": "save_key", "key": f"sk-{PRIVATE}"})


@pytest.mark.usefixtures("private_work")
def test_nothing_private_shows_in_admin_or_answers_a_search(owner):
    for model in admin.site._registry:
        listing = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        pages = [
            listing,
            *(
                f"{listing}{pk}/{page}/"
                for pk in (1, 2)
                for page in ("change", "history", "delete")
            ),
        ]
        assert not [page for page in pages if PRIVATE in owner.get(page, follow=True).text]
        found = owner.get(listing, {"q": PRIVATE}, follow=True).context
        assert "cl" not in found or not found["cl"].search_fields or found["cl"].result_count == 0

    assert owner.get("/admin/admin_policy/credential/").context["cl"].result_count == 0
    for listing, lookups in {
        "cards/card": [
            "prompt__contains",
            "title__startswith",
            "run__summary__contains",
            "lane__in",
        ],
        "fleet_sessions/session": [
            "prompt__contains",
            "last_line",
            "share_digest__gt",
            "workspace__branch__contains",
        ],
    }.items():
        assert {
            owner.get(f"/admin/{listing}/", {lookup: PRIVATE}).status_code for lookup in lookups
        } == {400}
    completion = {"app_label": "cards", "model_name": "run", "field_name": "card"}
    assert owner.get("/admin/autocomplete/", completion | {"term": PRIVATE}).json()["results"] == []
    assert PRIVATE not in owner.get("/admin/autocomplete/", completion).text


@pytest.mark.usefixtures("private_work")
def test_admin_shows_the_facts_and_stops_anyones_work_on_the_record(owner, maintainer):
    row = re.sub("<[^>]+>", " ", owner.get("/admin/cards/card/", {"q": "cy-101"}).text)
    assert re.search(r"CY-101\s+maintainer\s+acme/demo\s+Running\s+Starting\s+0\sminutes", row)

    act_in_admin(owner, "cards/card", "stop", Card.objects.get())
    act_in_admin(owner, "fleet_sessions/session", "stop", Session.objects.exclude(command="").get())

    assert maintainer.card("CY-101")["run"]["status"] == "canceled"
    assert Session.objects.filter(status="stopping").count() == 2
    assert audited("card.emergency_stop") + audited("session.emergency_stop") == [
        ("owner", "CY-101"),
        ("owner", "IS-103"),
    ]


def test_removing_a_price_or_an_agent_profile_is_audited(owner):
    price = ModelPrice.objects.create(model="tiny", input=1, cached_input=1, output=1)
    profile = AgentProfile.objects.create(name="aider", interactive_command="aider")

    act_in_admin(owner, "fleet_sessions/modelprice", "delete_selected", price)
    owner.post(f"/admin/fleet_sessions/agentprofile/{profile.pk}/delete/", {"post": "yes"})

    assert (ModelPrice.objects.count(), AgentProfile.objects.count()) == (0, 0)
    assert audited("price.removed") == [(owner.user.actor, "tiny")]
    assert audited("agent_profile.removed") == [(owner.user.actor, "aider")]


def test_the_audit_log_is_searchable_and_read_only(owner, repo):
    event = AuditEvent.objects.get()

    assert "repo.enabled" in owner.get("/admin/admin_policy/auditevent/", {"q": "acme/demo"}).text
    assert (
        owner.post(f"/admin/admin_policy/auditevent/{event.pk}/change/", {"actor": "x"}).status_code
        == 403
    )
    assert (
        owner.post(
            f"/admin/admin_policy/auditevent/{event.pk}/delete/", {"post": "yes"}
        ).status_code
        == 403
    )


def test_the_reconcilers_last_run_is_shown(owner):
    tasks.reconcile()

    assert "icon-yes.svg" in owner.get("/admin/admin_policy/reconciliation/").text


def test_a_persons_own_key_and_author_reach_only_their_own_sessions(
    owner, maintainer, host, running, settings
):
    def job_of(person):
        order = host.order(running(person)[1]).json()
        return (
            order["egress"]["models"]["openai"]["key"],
            order["job"]["author_name"],
            order["job"]["author_email"],
        )

    page = maintainer.post("/app/settings", {"action": "save_key", "key": "sk-mine "}, follow=True)
    maintainer.post(
        "/app/settings",
        {"action": "save_author", "git_name": "Ada L", "git_email": "ada@example.test"},
    )

    assert "sk-mine" not in page.text + str(list(Credential.objects.values()))
    assert job_of(maintainer) == ("sk-mine", "Ada L", "ada@example.test")
    number = owner.user.subject.removeprefix("github:")
    assert job_of(owner) == ("sk-test", "owner", f"{number}+owner@users.noreply.github.com")
    refused = maintainer.post(
        "/app/settings", {"action": "save_author", "git_name": "Kept", "git_email": "nope"}
    )
    assert "is not an email address" in refused.text
    assert 'value="Kept"' in refused.text
    maintainer.post("/app/settings", {"action": "remove_key"})
    assert job_of(maintainer)[0] == "sk-test"
