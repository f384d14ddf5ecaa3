"""A git remote with no pull requests. Local validation stands for its checks."""

import shlex

from cards.delivery.code_hosts import Check, Feedback, Obstacle, Proposal
from cards.models import Card, Delivery
from sessions import copies
from sessions.models import SavedWork
from sessions.pushing import push_work
from sessions.wire.calls import Merge, MergeResult


class PlainGit:
    settles = False

    def __init__(self, card: Card, delivery: Delivery, work: SavedWork) -> None:
        self._card, self._work, self._workspace = card, work, work.session.workspace

    def push(self) -> None:
        if self._work.needs_pushing:
            push_work(self._work, actor=None)

    def propose(self) -> None:
        """The branch is the proposal."""

    def proposal(self) -> Proposal | None:
        if self._workspace.pushed_commit != self._work.head_commit or not self._card.merges:
            return None
        result = self._merge(only_look=True)
        return Proposal(
            "merged" if result.merged_as else "open", self._work.head_commit, result.conflicts
        )

    def checks(self) -> list[Check]:
        if not self._work.validation:
            return []
        passed = self._work.validation == "passed"
        return [Check("Local validation", "passed" if passed else "failed")]

    def log_of(self, check: Check) -> str:
        return self._work.validation_log

    def feedback(self) -> Feedback:
        return Feedback()

    def merge(self) -> bool:
        result = self._merge(only_look=False)
        if result.checked_out:
            command = shlex.join(
                ["git", "-C", self._card.repo.clone_url, "merge", self._workspace.branch]
            )
            raise Obstacle(
                f"the repo has {self._workspace.base_branch} checked out, and Crabfleet never "
                f"touches a working tree. The branch is delivered; merge it with: {command}"
            )
        return bool(result.merged_as)

    def _merge(self, *, only_look: bool) -> MergeResult:
        card, workspace = self._card, self._workspace
        name, email = card.owner.git_author
        call = Merge(
            mirror=str(card.repo_id),
            remote=card.repo.remote(),
            commit=self._work.head_commit,
            target=workspace.base_branch,
            message=f"Merge {workspace.branch}\n\n{card.title}",
            author_name=name,
            author_email=email,
            only_look=only_look,
        )
        return MergeResult.model_validate_json(copies.call_about([self._work], call))
