import hashlib
import hmac
import os
import time

import httpx
import pytest

from tests.support.github import TOKEN, Account, GitHub, shapes
from tests.support.repos import commit, git

DEMO = "/repos/acme/demo"
FIX = {"title": "Fix", "head": "fix", "base": "main"}


def client_of(github):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return httpx.Client(base_url=github.url, headers=headers, trust_env=False)


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
def api(github):
    with client_of(github) as client:
        yield client


@pytest.fixture
def repo(github, source):
    return github.publish("acme/demo", source)


@pytest.fixture
def push(source):
    def push(repo, branch, files, token=TOKEN):
        git(source, "checkout", "--quiet", "--detach", "main")
        sha = commit(source, files)
        url = repo.url.replace("//", f"//x-access-token:{token}@")
        git(source, "push", "--force", f"{url}.git", f"HEAD:refs/heads/{branch}")
        return sha

    return push


@pytest.mark.parametrize(("method", "parents"), [("merge", 2), ("squash", 1), ("rebase", 1)])
def test_a_pull_request_merges_and_closes_its_issue(api, repo, push, method, parents):
    issue = repo.add_issue("Typo")
    sha = push(repo, "fix", {"fix.txt": "fixed"})
    push(repo, "main", {"other.txt": "other"})
    opened = api.post(f"{DEMO}/pulls", json=FIX).json()
    api.patch(f"{DEMO}/pulls/2", json={"body": "Closes #1"})

    merged = api.put(f"{DEMO}/pulls/2/merge", json={"sha": sha, "merge_method": method}).json()

    assert (opened["head"]["sha"], opened["mergeable_state"]) == (sha, "clean")
    assert merged["sha"] == git(repo.path, "rev-parse", "main")
    assert len(git(repo.path, "log", "-1", "--format=%P", "main").split()) == parents
    assert git(repo.path, "show", "main:fix.txt", "main:other.txt") == "fixedother"
    pull = repo.pulls[2]
    assert (issue.state, pull.merge_method, pull.opened_with) == ("closed", method, TOKEN)
    assert api.get(f"{DEMO}/pulls/2").json()["merged"]
    assert api.put(f"{DEMO}/pulls/2/merge").status_code == 405


def test_pointless_pull_requests_are_refused(api, repo, push):
    push(repo, "fix", {"fix.txt": "fixed"})

    heads = ["acme:fix", "fix", "missing", "main"]
    replies = [api.post(f"{DEMO}/pulls", json=FIX | {"head": head}) for head in heads]

    assert [reply.status_code for reply in replies] == [201, 422, 422, 422]
    assert len(api.get(f"{DEMO}/pulls?head=acme:fix").json()) == 1
    assert api.get(f"{DEMO}/pulls?head=acme:other").json() == []


def test_each_obstacle_stops_a_merge(api, repo, push):
    push(repo, "fix", {"greet.py": "ours"})
    pull = repo.add_pull("Fix", "fix")

    def outcome(**asked):
        state = api.get(f"{DEMO}/pulls/1").json()["mergeable_state"]
        return state, api.put(f"{DEMO}/pulls/1/merge", json=asked).status_code

    assert outcome(sha="0" * 40) == ("clean", 409)
    repo.merge_methods = {"merge"}
    assert not api.get(DEMO).json()["allow_squash_merge"]
    assert outcome(merge_method="squash") == ("clean", 405)
    repo.required_reviews = 1
    pull.add_review("stranger", "APPROVED", association="NONE")
    assert outcome() == ("blocked", 405)
    pull.add_review("ada", "APPROVED")
    pull.draft = True
    assert outcome() == ("draft", 405)
    pull.draft = False
    push(repo, "main", {"greet.py": "theirs"})
    assert outcome() == ("dirty", 405)
    push(repo, "fix", {"fix.txt": "fixed"})
    assert outcome() == ("clean", 200)


def test_a_forks_pull_request_follows_pushes_to_the_fork(github, api, repo, source, push):
    fork, built = github.publish("ada/demo", source), []
    push(fork, "fix", {"fix.txt": "first"})
    pull = repo.add_pull("Fix", "fix", fork=fork)
    repo.ci = built.append

    sha = push(fork, "fix", {"fix.txt": "second"})
    pull.add_review("bob", "CHANGES_REQUESTED")
    pull.add_comment("bob", "fix.txt", 1, "Why?")

    assert built == [git(repo.path, "rev-parse", "refs/pull/1/head")] == [sha]
    assert api.get(f"{DEMO}/pulls/1").json()["head"]["repo"]["clone_url"] == f"{fork.url}.git"
    assert api.get(f"{DEMO}/pulls/1/reviews").json()[0]["commit_id"] == sha
    assert api.get(f"{DEMO}/pulls/1/comments").json()[0]["path"] == "fix.txt"
    assert "pull_request" in api.get(f"{DEMO}/issues/1").json()
    pull.merge()
    assert git(repo.path, "show", "main:fix.txt") == "second"


def test_ci_reports_checks_statuses_and_logs(api, repo, push):
    repo.ci = lambda sha: repo.set_check(sha, "tests", "failure", "1 failed")
    sha = push(repo, "fix", {"fix.txt": "fixed"})

    [run] = api.get(f"{DEMO}/commits/{sha}/check-runs").json()["check_runs"]
    log = api.get(f"{DEMO}/actions/jobs/{run['id']}/logs", follow_redirects=True)
    silent = api.get(f"{DEMO}/commits/{sha}/status").json()
    repo.set_status(sha, "lint", "error")

    assert (run["conclusion"], log.text) == ("failure", "1 failed")
    assert (silent["state"], silent["total_count"]) == ("pending", 0)
    assert api.get(f"{DEMO}/commits/{sha}/status").json()["state"] == "failure"


def test_lists_are_filtered_paged_and_tagged(api, repo):
    for number in range(102):
        repo.add_issue("Typo", labels=["bug"] if number else [], comments=[("ada", "Me too")])

    first = api.get(f"{DEMO}/issues?labels=bug&per_page=500")
    last = api.get(first.links["next"]["url"])
    unchanged = {"If-None-Match": last.headers["ETag"]}

    assert (len(first.json()), [issue["number"] for issue in last.json()]) == (100, [2])
    assert set(last.links) == {"prev", "first"}
    assert api.get(f"{DEMO}/issues/2/comments").json()[0]["user"]["login"] == "ada"
    assert api.get(last.url, headers=unchanged).status_code == 304
    repo.issues[2].close()
    assert api.get(last.url, headers=unchanged).status_code == 200


def test_unknown_and_read_only_tokens_are_refused(api, repo, push):
    repo.read_only_for.add(TOKEN)

    assert api.get(DEMO, headers={"Authorization": "Bearer unknown"}).status_code == 401
    assert api.post(f"{DEMO}/pulls", json=FIX).status_code == 403
    with pytest.raises(AssertionError, match="403"):
        push(repo, "fix", {"fix.txt": "fixed"})
    with pytest.raises(AssertionError, match="Authentication failed"):
        push(repo, "fix", {"fix.txt": "fixed"}, token="unknown")


def test_a_rate_limit_says_when_it_ends(github, api, repo):
    github.rate_limit(60)
    limited = api.get(DEMO)
    github.rate_limit(0)

    assert (limited.status_code, limited.headers["x-ratelimit-remaining"]) == (403, "0")
    assert 50 < int(limited.headers["x-ratelimit-reset"]) - time.time() <= 61
    assert api.get(DEMO).status_code == 200


def test_an_intercept_surrounds_one_push_however_large(github, repo, push):
    seen = []

    def look():
        seen.append(git(repo.path, "branch", "--list", "fix"))

    github.intercept("POST", "git-receive-pack", before=look, after=look)
    push(repo, "fix", {"large.txt": os.urandom(1_500_000).hex()})
    push(repo, "fix", {"fix.txt": "fixed"})

    assert seen == ["", "fix"]


def test_sign_in_reads_the_account(github, api):
    github.accounts["code"] = Account(7, "ada", "Ada", {"a@b.test": True}, {"acme": "active"})
    github.accounts["code"].teams.append("acme/core")

    token = api.post("/login/oauth/access_token", data={"code": "code"}).json()["access_token"]
    api.headers["Authorization"] = f"Bearer {token}"

    assert api.get("/user").json()["id"] == 7
    assert api.get("/user/emails").json()[0]["verified"]
    assert api.get("/user/teams").json()[0]["slug"] == "core"
    assert api.get("/orgs/Acme/memberships/ada").json()["state"] == "active"
    assert api.get("/orgs/other/memberships/ada").status_code == 404
    github.trouble = ("/user", 503, "text/html", b"Unicorn!", {})
    assert api.get("/user").status_code == 503


def test_a_webhook_is_signed(github):
    body, headers = github.webhook("ping", {"zen": "Hello"}, "secret")

    digest = hmac.new(b"secret", body, hashlib.sha256).hexdigest()
    assert (headers["X-GitHub-Event"], headers["X-Hub-Signature-256"][7:]) == ("ping", digest)


def test_wrong_replies_and_requests_fail_the_test(tmp_path, source, monkeypatch):
    monkeypatch.setattr(shapes, "issue", lambda issue: {"number": "one", "title": None})

    def exchange():
        with GitHub(tmp_path / "github") as github, client_of(github) as api:
            github.publish("acme/demo", source).add_issue("Typo")
            api.get(f"{DEMO}/issues/1")
            api.put(f"{DEMO}/pulls/1/merge", json={"merge_method": "octopus"})

    with pytest.raises(AssertionError) as failure:
        exchange()

    for complaint in ("200: $.number", "200: $.title", "request: $.merge_method"):
        assert complaint in str(failure.value)
