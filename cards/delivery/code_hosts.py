"""Where work is delivered. The docstrings are the contract for each kind of place."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from admin_policy.errors import Unavailable

CheckState = Literal["pending", "passed", "skipped", "failed"]


class Obstacle(Unavailable):
    """Trying again will not help. Carries what a person needs to know."""


@dataclass(frozen=True)
class Check:
    name: str
    state: CheckState
    url: str = ""
    output: str = ""
    job_id: int | None = None


@dataclass(frozen=True)
class Finding:
    """Something for the agent to put right. It is sent once for each key."""

    key: str
    title: str
    detail: str = ""

    @property
    def section(self) -> str:
        return f"## {self.title}\n\n{self.detail}".strip()


def titles_of(findings: list[Finding]) -> str:
    return "; ".join(finding.title for finding in findings)


@dataclass(frozen=True)
class Proposal:
    """A pull request, or whatever stands for one."""

    state: Literal["open", "merged", "closed"]
    head: str
    conflicts: bool | None = False
    """None while that is still being worked out."""
    behind: bool = False


@dataclass(frozen=True)
class Feedback:
    comments: list[Finding] = field(default_factory=list)
    objectors: list[str] = field(default_factory=list)


class CodeHost(Protocol):
    settles: bool
    """Checks appear one by one, so green has to last a little before it is believed."""

    def push(self) -> None:
        """Put the commit on its branch. Does nothing if it is there."""

    def propose(self) -> None:
        """Make sure that there is one proposal, and that it describes the commit."""

    def proposal(self) -> Proposal | None:
        """How it stands, or None if there is none yet."""

    def checks(self) -> list[Check]:
        """All the checks of the commit."""

    def log_of(self, check: Check) -> str:
        """The end of a failed check's output."""

    def feedback(self) -> Feedback:
        """What the repo's collaborators have said. Strangers' words are left out."""

    def merge(self) -> bool:
        """Merge exactly the commit. False means that things have moved: look again."""
