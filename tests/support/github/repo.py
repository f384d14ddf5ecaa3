"""A published repo: its settings, its issues and what CI has said about its commits."""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from tests.support.github import bare
from tests.support.github.issues import Issue, Pull, Record, ids
from tests.support.github.refusals import invalid_pull
from tests.support.repos import git


@dataclass
class Check(Record):
    sha: str
    name: str
    conclusion: str | None
    log: str


@dataclass
class Status(Record):
    context: str
    state: str
    description: str


class Repo:
    def __init__(self, github, name, source):
        self.github, self.lock, self.name, self.id = github, github.lock, name, next(ids)
        self.owner = name.partition("/")[0]
        self.url = f"{github.url}/{name}"
        self.api_url = f"{github.url}/repos/{name}"
        self.path = github.root / f"{name}.git"
        self.merge_methods = {"merge", "squash", "rebase"}
        self.required_reviews = 0
        self.read_only_for = set()
        self.ci = None
        self.numbers = itertools.count(1)
        self.issues, self.pulls = {}, {}
        self.checks, self.statuses = defaultdict(dict), defaultdict(dict)  # By commit, then name.
        git(source, "clone", "--quiet", "--bare", ".", self.path)
        git(self.path, "config", "receive.hideRefs", "refs/pull")

    @property
    def default_branch(self):
        return (self.path / "HEAD").read_text().strip().removeprefix("ref: refs/heads/")

    def add_issue(self, title, body="", labels=(), comments=()):
        with self.lock:
            issue = Issue(self, title, body, labels, comments)
            self.issues[issue.number] = issue
        return issue

    def add_pull(
        self, title, head_branch, body="", base=None, fork=None, maintainer_can_modify=True
    ):
        head_repo, base = fork or self, base or self.default_branch
        with self.lock:
            self.refuse_pointless_pull(head_repo, head_branch, base)
            pull = Pull(self, title, body, head_repo, head_branch, base)
            # GitHub reports false for a branch of the repo itself, where the question is moot.
            pull.maintainer_can_modify = maintainer_can_modify and head_repo is not self
            pull.follow_branches()
            self.pulls[pull.number] = pull
        return pull

    def refuse_pointless_pull(self, head_repo, head_branch, base):
        head_sha, base_sha = (
            bare.tips(head_repo.path).get(head_branch),
            bare.tips(self.path).get(base),
        )
        if not (head_sha and base_sha):
            raise invalid_pull("invalid", field="base" if head_sha else "head")
        wanted = ("open", head_repo, head_branch, base)
        for pull in self.pulls.values():
            if (pull.state, pull.head_repo, pull.head_branch, pull.base_branch) == wanted:
                raise invalid_pull(message=f"A pull request already exists for {pull.head_label}.")
        if bare.attempt(self.path, "merge-base", head_sha, base_sha) == head_sha:
            raise invalid_pull(message=f"No commits between {base} and {head_branch}")

    def follow_branches(self):
        for pull in self.pulls.values():
            pull.follow_branches()

    def set_check(self, sha, name, conclusion=None, log=""):
        with self.lock:
            check = self.checks[sha][name] = Check(sha, name, conclusion, log)
        return check

    def set_status(self, sha, context, state, description=""):
        with self.lock:
            self.statuses[sha][context] = Status(context, state, description)

    def job(self, job_id):
        checks = (check for named in self.checks.values() for check in named.values())
        return next((check for check in checks if check.id == job_id), None)

    def combined_state(self, sha):
        states = {status.state for status in self.statuses[sha].values()}
        if states & {"error", "failure"}:
            return "failure"
        return "success" if states == {"success"} else "pending"

    def nothing_red_or_pending(self, sha):
        outcomes = {check.conclusion for check in self.checks[sha].values()}
        outcomes |= {status.state for status in self.statuses[sha].values()}
        return outcomes <= {"success", "neutral", "skipped"}
