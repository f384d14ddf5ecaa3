"""Issues and pull requests, and the rules for merging one."""

import itertools
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.support.github import bare
from tests.support.github.refusals import Refusal
from tests.support.repos import git

CLOSING_WORDS = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+([\w.-]+/[\w.-]+)?#(\d+)\b"
WRITERS = {"OWNER", "MEMBER", "COLLABORATOR"}
METHOD_NAMES = {"merge": "Merge commits", "squash": "Squash merges", "rebase": "Rebase merges"}
ids = itertools.count(1000)


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Record:
    id: int = field(default_factory=lambda: next(ids), kw_only=True)
    created_at: str = field(default_factory=now, kw_only=True)


@dataclass
class Remark(Record):
    """A comment, a review (with a state) or a line comment (with a path)."""

    login: str
    body: str
    association: str = "MEMBER"
    commit: str = ""
    state: str = ""
    path: str = ""
    line: int = 0


class Issue(Record):
    def __init__(self, repo, title, body, labels=(), comments=()):
        super().__init__()
        self.repo, self.title, self.body = repo, title, body
        self.number = next(repo.numbers)
        self.author = "reporter"
        self.labels = list(labels)
        self.comments = [Remark(login, text) for login, text in comments]
        self.state, self.closed_at = "open", None

    def close(self):
        with self.repo.lock:
            self.state, self.closed_at = "closed", now()


class Pull(Issue):
    def __init__(self, repo, title, body, head_repo, head_branch, base_branch):
        super().__init__(repo, title, body)
        self.head_repo, self.head_branch, self.base_branch = head_repo, head_branch, base_branch
        self.head_sha = self.base_sha = self.opened_with = None
        self.merge_method = self.merge_sha = None
        self.merged = self.draft = self.maintainer_can_modify = False
        self.reviews, self.line_comments = [], []

    @property
    def head_label(self):
        return f"{self.head_repo.owner}:{self.head_branch}"

    def follow_branches(self):
        """Catch up with pushes. A closed pull request stays as it was."""
        if self.state != "open":
            return
        head = bare.tips(self.head_repo.path).get(self.head_branch)
        base = bare.tips(self.repo.path).get(self.base_branch)
        if not (head and base):
            self.close()
            return
        if head != self.head_sha:
            refspec = f"+{head}:refs/pull/{self.number}/head"
            git(self.repo.path, "fetch", "--quiet", "--no-tags", self.head_repo.path, refspec)
        self.head_sha, self.base_sha = head, base

    def add_review(self, login, state, body="", association="MEMBER"):
        review = Remark(login, body, association, self.head_sha, state=state.upper())
        self.reviews.append(review)
        return review

    def add_comment(self, login, path, line, body, association="MEMBER"):
        comment = Remark(login, body, association, self.head_sha, path=path, line=line)
        self.line_comments.append(comment)
        return comment

    def lacks_reviews(self):
        last_verdicts = {
            review.login: review.state
            for review in self.reviews
            if review.association in WRITERS and review.state not in ("COMMENTED", "PENDING")
        }
        verdicts, required = list(last_verdicts.values()), self.repo.required_reviews
        return required > 0 and (
            verdicts.count("APPROVED") < required or "CHANGES_REQUESTED" in verdicts
        )

    def mergeable_state(self):
        if self.state != "open":
            return "unknown"
        if not bare.merged_tree(self.repo.path, self.base_sha, self.head_sha):
            return "dirty"
        if self.draft:
            return "draft"
        if self.lacks_reviews():
            return "blocked"
        return "clean" if self.repo.nothing_red_or_pending(self.head_sha) else "unstable"

    def merge_by_the_rules(self, method, expected_head, message):
        if self.state != "open":
            raise Refusal(405, "Pull Request is not mergeable")
        if expected_head not in (None, self.head_sha):
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        if self.draft:
            raise Refusal(405, "Pull Request is still a draft")
        if method not in self.repo.merge_methods:
            raise Refusal(405, f"{METHOD_NAMES[method]} are not allowed on this repository.")
        if self.lacks_reviews():
            raise Refusal(
                405,
                f"At least {self.repo.required_reviews} approving review is required"
                " by reviewers with write access.",
            )
        self.merge(method, message)

    def merge(self, method=None, message=""):
        """As an administrator on the site, whom only a conflict stops."""
        with self.repo.lock:
            self.follow_branches()
            path, method = self.repo.path, method or min(self.repo.merge_methods)
            message = message or f"{self.title} (#{self.number})"
            tip = bare.merged_commit(path, self.base_sha, self.head_sha, method, message)
            if tip is None or self.state != "open":
                raise Refusal(405, "Pull Request is not mergeable")
            git(path, "update-ref", f"refs/heads/{self.base_branch}", tip, self.base_sha)
            if self.base_branch == self.repo.default_branch:
                self.close_linked_issues()
            self.close()
            self.merge_method, self.merge_sha, self.merged = method, tip, True

    def close_linked_issues(self):
        for name, number in re.findall(CLOSING_WORDS, self.body or ""):
            repo = self.repo.github.repos.get((name or self.repo.name).lower())
            if repo and (issue := repo.issues.get(int(number))):
                issue.close()
