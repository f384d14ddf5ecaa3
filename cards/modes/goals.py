"""What an Autoloop works toward, as its Planner writes it and a person approves it."""

import math
import re
import shlex
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, StringConstraints, model_validator

from admin_policy.json_api import Shape
from cards.modes.options import MAX_ROUNDS
from sessions.models import SavedWork

Command = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
Direction = Annotated[Literal["lower", "higher"], BeforeValidator(lambda v: str(v).strip().lower())]
NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?")
# A script that a command runs: `./gate.sh`, `sh gate.sh`, `python3 -u bench/run.py`.
SCRIPT = re.compile(
    r"(?:(?:^|[;&|(\n])\s*\./|\b(?:sh|bash|python[\d.]*|node|ruby|perl)(?: +-[a-zA-Z])* +(?:\./)?)"
    r"(\w[\w./-]*)"
)


class Metric(Shape):
    command: Command
    direction: Direction
    target: FiniteFloat

    def is_worse(self, value: float, than: float | None) -> bool:
        return than is not None and (value > than if self.direction == "lower" else value < than)

    def is_met_by(self, value: float | None) -> bool:
        return value is not None and not self.is_worse(value, self.target)


class Goal(Shape):
    plan: str = Field(min_length=1, max_length=50_000)
    metric: Metric
    gates: list[Command] = Field(default=[], max_length=20)
    protected: list[Command] = Field(default=[], max_length=200)
    iterations: int = Field(default=10, ge=1, le=MAX_ROUNDS)

    @model_validator(mode="after")
    def tidy_paths(self) -> Self:
        paths = (each.removeprefix("/workspace/").removeprefix("./") for each in self.protected)
        self.protected = list(dict.fromkeys(path.strip("/") for path in paths))
        return self

    def including(self, validation: tuple[str, ...]) -> "Goal":
        """The repo's validation is always a gate, and the scripts that judge are protected."""
        gates = list(dict.fromkeys([*self.gates, *validation]))
        scripts = SCRIPT.findall("\n".join([self.metric.command, *gates]))
        files = [name for name in scripts if "." in name or "/" in name]
        protected = list(dict.fromkeys([*self.protected, *files, "CRABBOX.md"]))
        return self.model_copy(update={"gates": gates, "protected": protected})

    def trespass(self, work: SavedWork, baseline: SavedWork) -> str:
        """How the work has altered what judges it, if it has."""
        if work.base_commit != baseline.base_commit:
            return "it moved to another commit of upstream's, which may have other gates"
        if work.files.count() < work.file_count:
            return "it changes too many files to be checked"
        touched = sorted(self._protected_in(work) - self._protected_in(baseline))
        return f"it changed what is protected: {', '.join(touched[:10])}" if touched else ""

    def gates_after(self, baseline: SavedWork) -> list[str]:
        """For a file that an earlier goal changed, only git can tell that it is still as it was."""
        paths = sorted(self._protected_in(baseline))
        same = ["git", "--literal-pathspecs", "diff", "--exit-code", baseline.head_commit, "HEAD"]
        return [shlex.join([*same, "--", *paths]), *self.gates] if paths else self.gates

    def _protected_in(self, work: SavedWork) -> set[str]:
        paths = {path for pair in work.files.values_list("path", "old_path") for path in pair}
        globs = {*self.protected, *(each.replace("**/", "") for each in self.protected)}
        patterns = [pattern for each in globs for pattern in (each, f"{each}/*")]
        return {path for path in paths - {""} if any(fnmatchcase(path, p) for p in patterns)}


def number_in(line: str) -> float | None:
    """The last one, so that `p95: 12.5 ms` is 12.5."""
    found = NUMBER.findall(line)
    value = float(found[-1].replace(",", "")) if found else math.nan
    return value if math.isfinite(value) else None
