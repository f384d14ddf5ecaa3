"""Cards from issues and pull requests, and GitHub's webhooks."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from admin_policy.encryption import seal
from admin_policy.repos import enable_repo
from cards.models import Card, Delivery
from tests.support.github import TOKEN, Account, GitHub
from tests.support.repos import commit, git


@pytest.fixture
def github(settings, tmp_path):
    with GitHub(tmp_path / "github") as github:
        for name, value in github.settings.items():
            setattr(settings, name, value)
        yield github


@pytest.fixture
def publish(github, owner, source):
    def publish(name):
        published = github.publish(name, source)
        enable_repo(name, actor=owner.user)
        return published

    return publish


@pytest.fixture
def hub(publish):
    return publish("acme/demo")


@pytest.mark.parametrize(
    ("search", "found"),
    [
        (" #1 ", ["In demo", "In other"]),
        ("ACME/Other#1", ["In other"]),
        ("https://github.com/acme/demo/issues/1#issuecomment-7", ["In demo"]),
        ("acme/not-enabled#1", []),
        ("#2", []),
    ],
)
def test_a_reference_is_previewed_across_enabled_repos(
    owner, hub, publish, github, source, search, found
):
    hub.add_issue("In demo", "<b>bold</b>")
    publish("acme/other").add_issue("In other")
    github.publish("acme/not-enabled", source).add_issue("In secret")

    page = owner.get("/app/cards/previews", {"q": search}).text

    assert [title for title in ("In demo", "In other", "In secret") if title in page] == found
    assert "<b>bold" not in page


def test_the_api_tells_issues_from_pull_requests(owner, hub, publish, source):
    hub.add_issue("An issue")
    git(source, "switch", "--quiet", "--create", "feature")
    commit(source, {"a": "a"})
    other = publish("acme/other")
    git(other.path, "symbolic-ref", "HEAD", "refs/heads/main")
    other.add_pull("A change", "feature")

    matches = owner.get("/api/github/refs?number=1").json()["matches"]

    assert [(each["repo"], each["source"], each["state"]) for each in matches] == [
        ("acme/demo", "Issue", "open"),
        ("acme/other", "PR", "open"),
    ]
    assert owner.get("/api/github/refs?number=0").status_code == 400


def test_a_card_has_every_page_of_the_discussion(owner, hub):
    comments = [("ann", f"remark {number}.") for number in range(150)]
    issue = hub.add_issue("Slow\x1b[2J start", "It takes a minute.", comments=comments)

    card = owner.card(owner.write_card("Profile it first.", number=issue.number))

    assert (card["source"], card["sourceUrl"]) == ("Issue", f"{hub.url}/issues/1")
    assert card["prompt"].startswith("Profile it first.")
    assert all(text in card["prompt"] for _, text in comments)
    assert "\x1b" not in card["title"] + card["prompt"]


def test_import_makes_no_duplicates(owner, hub):
    for number in range(103):
        hub.add_issue(f"Bug {number}", labels=["bug"])
    hub.add_issue("A wish", labels=["wish"])
    hub.add_issue("An old bug", labels=["bug"]).close()
    owner.act(owner.write_card(number=7), "archive")

    replies = [owner.ok("post", "/api/github/import", repo="acme/demo", label="bug") for _ in "abc"]

    assert [(len(each["created"]), each["more"]) for each in replies] == [
        (100, True),
        (2, False),
        (0, False),
    ]
    assert sorted(Card.objects.values_list("source_number", flat=True)) == list(range(1, 104))


def test_a_persons_own_token_comes_before_the_servers(owner, maintainer, hub, github):
    hub.add_issue("An issue")
    github.accounts["gho_own"] = Account(5, "maintainer")
    maintainer.user.sealed_github_token = seal("gho_own")
    maintainer.user.save()

    for person, token in [(maintainer, "gho_own"), (owner, TOKEN)]:
        person.write_card(number=1)
        assert github.requests[-1][2] == token


def test_an_outage_is_not_taken_for_a_missing_issue(owner, hub, github):
    new = {"repo": "acme/demo", "number": 1}
    assert owner.send("post", "/api/cards", **new).status_code == 400

    github.trouble = ("/issues/", 502, "text/html", b"<h1>Unicorn</h1>", {})

    assert owner.send("post", "/api/cards", **new).status_code == 503
    assert "GitHub is not answering" in owner.get("/app/cards/previews", {"q": "#1"}).text


def test_only_a_signed_webhook_brings_the_next_look_forward(settings, owner, hub, github):
    settings.GITHUB_WEBHOOK_SECRET = "shared secret"
    owner.act(owner.write_card(), "start")
    card, later = Card.objects.get(), timezone.now() + timedelta(hours=1)
    watched = {"pull_number": 4, "next_check_at": later}
    Delivery.objects.create(card=card, workspace=card.run.workspace, **watched)

    def is_due_after(secret, number):
        event = {"repository": {"full_name": "Acme/Demo"}, "pull_request": {"number": number}}
        body, headers = github.webhook("pull_request", event, secret)
        client = Client(enforce_csrf_checks=True)
        reply = client.post("/api/github/webhook", body, "application/json", headers=headers)
        return reply.status_code, Delivery.objects.get().next_check_at < later

    assert is_due_after("a guess", 4) == (401, False)
    assert is_due_after("shared secret", 5) == (204, False)
    assert is_due_after("shared secret", 4) == (204, True)
