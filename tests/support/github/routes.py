"""The REST operations, each under the path that GitHub's description gives it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote

from tests.support.github import bare, shapes
from tests.support.github.refusals import Refusal, found, invalid_pull

REPO = "/repos/{owner}/{repo}"
PULL = REPO + "/pulls/{pull_number}"
ROUTES = []


@dataclass
class Route:
    method: str
    template: str
    status: int
    respond: Callable

    def match(self, path):
        pattern = re.sub(r"\{(\w+_(?:number|id))\}", r"(?P<\1>[0-9]+)", self.template)
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern.replace("{ref}", "(?P<ref>.+)"))
        return re.fullmatch(pattern, unquote(path))


def route(method, template, status=200):
    def register(respond):
        ROUTES.append(Route(method, template, status, respond))
        return respond

    return register


def find_route(method, path):
    for each in ROUTES:
        if each.method == method and (match := each.match(path)):
            return each, match.groupdict()
    return None, {}


@route("GET", "/user")
def get_user(call):
    account = call.account
    public = {"name": account.name, "email": "public@example.test"}
    return {"id": account.id, "login": account.login, "type": "User", **public}


@route("GET", "/user/emails")
def list_emails(call):
    emails = call.page(call.account.emails.items())
    return [{"email": email, "verified": verified} for email, verified in emails]


@route("GET", "/user/teams")
def list_teams(call):
    teams = [team.split("/") for team in call.page(call.account.teams)]
    return [{"organization": {"login": org}, "slug": slug} for org, slug in teams]


@route("GET", "/user/memberships/orgs/{org}")
@route("GET", "/orgs/{org}/memberships/{username}")
def get_membership(call):
    return {"state": found(call.account.orgs.get(call.parameters["org"].lower())), "role": "member"}


@route("GET", REPO + "/git/ref/{ref}")
def get_ref(call):
    ref = f"refs/{call.parameters['ref']}"
    return {
        "ref": ref,
        "object": {"type": "commit", "sha": found(bare.commit_at(call.repo.path, ref))},
    }


@route("POST", REPO + "/git/refs", 201)
def create_ref(call):
    ref, commit = call.body["ref"], call.body["sha"]
    if bare.attempt(call.repo.path, "update-ref", ref, commit, "") is None:
        raise Refusal(422, "Reference already exists")
    return {"ref": ref, "object": {"type": "commit", "sha": commit}}


@route("GET", REPO)
def get_repo(call):
    repo = call.repo
    return shapes.repository(repo) | {
        "allow_merge_commit": "merge" in repo.merge_methods,
        "allow_squash_merge": "squash" in repo.merge_methods,
        "allow_rebase_merge": "rebase" in repo.merge_methods,
        "permissions": {"admin": False, "push": call.token not in repo.read_only_for, "pull": True},
    }


@route("GET", REPO + "/issues")
def list_issues(call):
    wanted = {label.strip() for label in call.query.get("labels", "").lower().split(",")} - {""}
    everything = (call.repo.issues | call.repo.pulls).values()
    labelled = [item for item in everything if wanted <= set(map(str.lower, item.labels))]
    return [shapes.issue(item) for item in call.listed(labelled)]


@route("GET", REPO + "/issues/{issue_number}")
def get_issue(call):
    return shapes.issue(call.issue)


@route("GET", REPO + "/issues/{issue_number}/comments")
def list_comments(call):
    return [shapes.comment(call.github, each) for each in call.page(call.issue.comments)]


@route("GET", REPO + "/pulls")
def list_pulls(call):
    call.repo.follow_branches()
    pulls = call.repo.pulls.values()
    owner, colon, branch = call.query.get("head", "").partition(":")
    if colon:  # GitHub ignores a head that names no owner.
        pulls = [
            pull
            for pull in pulls
            if (pull.head_repo.owner.lower(), pull.head_branch) == (owner.lower(), branch)
        ]
    if base := call.query.get("base"):
        pulls = [pull for pull in pulls if pull.base_branch == base]
    return [shapes.pull_summary(pull) for pull in call.listed(pulls)]


@route("POST", REPO + "/pulls", 201)
def create_pull(call):
    repo, asked = call.repo, call.body
    owner, _, branch = asked["head"].rpartition(":")
    head_name = f"{owner or repo.owner}/{call.parameters['repo']}"
    head_repo = call.github.repos.get(head_name.lower())
    if head_repo is None:
        raise invalid_pull("invalid", field="head")
    if not asked.get("title"):
        raise invalid_pull("missing_field", field="title")
    may_modify = asked.get("maintainer_can_modify", True)
    pull = repo.add_pull(
        asked["title"], branch, asked.get("body", ""), asked["base"], head_repo, may_modify
    )
    pull.opened_with, pull.author = call.token, call.account.login
    pull.draft = asked.get("draft", False)
    return shapes.pull(pull)


@route("GET", PULL)
def get_pull(call):
    return shapes.pull(call.pull)


@route("PATCH", PULL)
def update_pull(call):
    pull, asked = call.pull, call.body
    if pull.merged and asked.keys() & {"state", "base"}:
        raise invalid_pull(message="The pull request has been merged.")
    base = asked.get("base", pull.base_branch)
    if "base" in asked and base not in bare.tips(call.repo.path):
        raise invalid_pull("invalid", field="base")
    if (pull.state, asked.get("state")) == ("closed", "open"):
        call.repo.refuse_pointless_pull(pull.head_repo, pull.head_branch, base)
        pull.state, pull.closed_at = "open", None
    elif (pull.state, asked.get("state")) == ("open", "closed"):
        pull.close()
    pull.base_branch = base
    for name in asked.keys() & {"title", "body", "maintainer_can_modify"}:
        setattr(pull, name, asked[name])
    pull.follow_branches()
    return shapes.pull(pull)


@route("GET", PULL + "/reviews")
def list_reviews(call):
    return [shapes.review(call.github, each) for each in call.page(call.pull.reviews)]


@route("GET", PULL + "/comments")
def list_line_comments(call):
    return [shapes.line_comment(call.github, each) for each in call.page(call.pull.line_comments)]


@route("PUT", PULL + "/merge")
def merge_pull(call):
    pull, asked = call.pull, call.body or {}
    message = "\n\n".join(filter(None, [asked.get("commit_title"), asked.get("commit_message")]))
    pull.merge_by_the_rules(asked.get("merge_method", "merge"), asked.get("sha"), message)
    return {"sha": pull.merge_sha, "merged": True, "message": "Pull Request successfully merged"}


@route("GET", REPO + "/commits/{ref}/check-runs")
def list_check_runs(call):
    sha = bare.commit_at(call.repo.path, call.parameters["ref"])
    if sha is None:
        raise Refusal(422, f"No commit found for SHA: {call.parameters['ref']}")
    checks = call.repo.checks[sha].values()
    runs = [shapes.check_run(call.repo, check) for check in call.page(checks)]
    return {"total_count": len(checks), "check_runs": runs}


@route("GET", REPO + "/commits/{ref}/status")
def get_combined_status(call):
    sha = found(bare.commit_at(call.repo.path, call.parameters["ref"]))
    statuses = call.repo.statuses[sha].values()
    return {
        "sha": sha,
        "state": call.repo.combined_state(sha),
        "total_count": len(statuses),
        "statuses": [shapes.status(each) for each in call.page(statuses)],
        "repository": shapes.repository(call.repo),
    }


@route("GET", REPO + "/actions/jobs/{job_id}/logs", 302)
def redirect_to_log(call):
    job = found(call.repo.job(int(call.parameters["job_id"])))
    path = f"/job-logs/{job.id}.txt"
    call.github.downloads[path] = job.log
    call.reply_headers["Location"] = call.github.url + path
