"""Delivery by pull request."""

import re
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from django.conf import settings

from admin_policy.errors import Unavailable
from admin_policy.git import Remote
from admin_policy.github.client import Denied, GitHub
from admin_policy.text import printable, sections, shorten
from cards.delivery.code_hosts import Check, CheckState, Feedback, Finding, Obstacle, Proposal
from cards.history import log_event
from cards.models import Card, Delivery
from sessions.models import SavedWork
from sessions.pushing import push_work

COLLABORATORS = ("OWNER", "MEMBER", "COLLABORATOR")
# In order of preference, each with the repo's setting that allows it.
METHODS = {
    "squash": "allow_squash_merge",
    "merge": "allow_merge_commit",
    "rebase": "allow_rebase_merge",
}
CONCLUSIONS: dict[str | None, CheckState] = {
    None: "pending",
    "success": "passed",
    "neutral": "skipped",
    "skipped": "skipped",
}
STATUS_STATES: dict[str, CheckState] = {"pending": "pending", "success": "passed"}
LOG_BYTES = 12_000
MAX_SUMMARY = 30_000


class OnGitHub:
    settles = True

    def __init__(
        self, card: Card, delivery: Delivery, work: SavedWork, github: GitHub, token: str
    ) -> None:
        self._card, self._delivery, self._work = card, delivery, work
        self._workspace, self._commit = work.session.workspace, work.head_commit
        self._github, self._token = github, token
        self._repo = f"/repos/{card.repo.github_name}"

    @property
    def _pull(self) -> str:
        return f"{self._repo}/pulls/{self._delivery.pull_number}"

    def push(self) -> None:
        if not self._work.needs_pushing:
            return
        url = self._card.repo.clone_url
        if self._workspace.start_ref:
            url = self._url_of_head(self._github.one(self._pull)) or url
        push_work(self._work, actor=None, remote=Remote(url, self._token))

    def _url_of_head(self, pull: Any) -> str:
        """Empty unless the pull request comes from a fork."""
        head, base = pull["head"]["repo"], pull["base"]["repo"]
        if head and head["id"] == base["id"]:
            if pull["head"]["ref"] == base["default_branch"]:
                raise Obstacle(
                    "this pull request's branch is the default branch, which is never pushed to"
                )
            return ""
        own_fork = head and head["owner"]["login"].lower() == self._card.owner.login.lower()
        if not head or not (pull["maintainer_can_modify"] or own_fork):
            raise Obstacle("the pull request comes from a fork that maintainers cannot push to")
        return f"{settings.GITHUB_SERVER_URL}/{head['full_name']}.git"

    def propose(self) -> None:
        delivery = self._delivery
        if delivery.described_commit == self._commit or self._workspace.start_ref:
            return  # Another person's pull request keeps its own text.
        if delivery.pull_number or self._find_pull() or not self._open_pull():
            self._github.change("PATCH", self._pull, body=self._body())
        delivery.record(described_commit=self._commit)

    def _find_pull(self) -> bool:
        head = f"{self._card.repo.github_name.partition('/')[0]}:{self._workspace.branch}"
        pulls = self._github.every(f"{self._repo}/pulls", head=head, state="all")
        # While this step waited, another may have opened one for this commit, and even merged it.
        ours = (it for it in pulls if it["state"] == "open" or it["head"]["sha"] == self._commit)
        pull = next(ours, None)
        if pull:
            self._note_pull(pull)
        return pull is not None

    def _open_pull(self) -> bool:
        """False if another try got there first."""
        terms = {"head": self._workspace.branch, "base": self._workspace.base_branch}
        try:
            pull = self._github.change(
                "POST", f"{self._repo}/pulls", title=self._card.title, body=self._body(), **terms
            )
        except Denied:
            if self._find_pull():
                return False
            raise
        self._note_pull(pull)
        return True

    def _note_pull(self, pull: Any) -> None:
        delivery = self._delivery
        delivery.pull_number, delivery.pull_url = pull["number"], pull["html_url"]
        unnoted = Delivery.objects.filter(pk=delivery.pk, pull_number=None)
        if unnoted.update(pull_number=delivery.pull_number, pull_url=delivery.pull_url):
            log_event(self._card, f"opened pull request #{delivery.pull_number}")

    def _body(self) -> str:
        card = self._card
        said = card.runs.filter(workspace=self._workspace).exclude(summary="").order_by("id")
        summary = shorten(sections(*said.values_list("summary", flat=True)), MAX_SUMMARY)
        # In a code block, an agent's words mention nobody and close no issue.
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", summary))])
        closes = f"Closes #{card.source_number}" if card.source_number else ""
        quoted = f"The agent's account:\n\n{fence}text\n{summary}\n{fence}" if summary else ""
        return sections(closes, quoted, f"From Crabfleet card {card}.")

    def proposal(self) -> Proposal | None:
        if not self._delivery.pull_number:
            return None
        pull = self._github.one(self._pull)
        return Proposal(
            state="merged" if pull["merged"] else pull["state"],
            head=pull["head"]["sha"],
            conflicts=None if pull["mergeable"] is None else not pull["mergeable"],
            behind=pull["mergeable_state"] == "behind",
        )

    def checks(self) -> list[Check]:
        commit = f"{self._repo}/commits/{self._commit}"
        runs = self._github.every(f"{commit}/check-runs", "check_runs")
        statuses = self._github.every(f"{commit}/status", "statuses")
        return [*map(_check_from_run, runs), *map(_check_from_status, statuses)]

    def log_of(self, check: Check) -> str:
        log = (
            self._github.tail(f"{self._repo}/actions/jobs/{check.job_id}/logs", LOG_BYTES)
            if check.job_id
            else ""
        )
        return printable("\n".join(filter(None, [check.output[:LOG_BYTES], log])))

    def feedback(self) -> Feedback:
        reviews = self._by_collaborators("reviews")
        comments = [
            _finding("review", each)
            for each in reviews
            if each["body"] and each["state"] in ("CHANGES_REQUESTED", "COMMENTED")
        ]
        for each in self._by_collaborators("comments"):
            line = each.get("line") or each.get("original_line") or ""
            comments.append(_finding("comment", each, f" on {each['path']}:{line}"))
        stances = {
            each["user"]["login"]: each["state"]
            for each in reviews
            if each["state"] not in ("COMMENTED", "PENDING")
        }
        objectors = [login for login, state in stances.items() if state == "CHANGES_REQUESTED"]
        return Feedback(comments, objectors)

    def _by_collaborators(self, kind: str) -> list[Any]:
        items = self._github.every(f"{self._pull}/{kind}")
        return [it for it in items if it["user"] and it["author_association"] in COLLABORATORS]

    def merge(self) -> bool:
        repo = self._github.one(self._repo)
        refusal = "the repo allows no way of merging"
        for method in (name for name, setting in METHODS.items() if repo.get(setting, True)):
            try:
                self._github.change(
                    "PUT", f"{self._pull}/merge", sha=self._commit, merge_method=method
                )
            except Denied as denial:
                refusal = str(denial)
                if denial.status == HTTPStatus.CONFLICT or "was modified" in refusal:
                    return False
                if "not allowed" not in refusal.lower():  # A ruleset can forbid one method.
                    break
            else:
                return True
        with suppress(Unavailable):
            if self._github.one(self._pull)["merged"]:
                return True
        raise Obstacle(f"GitHub will not merge it: {refusal}")


def _check_from_run(run: Any) -> Check:
    conclusion = run["conclusion"] if run["status"] == "completed" else None
    return Check(
        name=run["name"],
        state=CONCLUSIONS.get(conclusion, "failed"),
        url=run["html_url"] or "",
        output="\n".join(filter(None, map(run["output"].get, ("title", "summary", "text")))),
        job_id=run["id"] if (run["app"] or {}).get("slug") == "github-actions" else None,
    )


def _check_from_status(status: Any) -> Check:
    return Check(
        name=status["context"],
        state=STATUS_STATES.get(status["state"], "failed"),
        url=status["target_url"] or "",
        output=status["description"] or "",
    )


def _finding(kind: str, item: Any, where: str = "") -> Finding:
    title = f"{item['user']['login']} commented{where}"
    return Finding(f"{kind}:{item['id']}", title, printable(item["body"])[:LOG_BYTES])
