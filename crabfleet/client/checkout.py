"""Telling which repo is meant, when none is named."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from crabfleet.client.errors import Failure, Missing, Misuse

if TYPE_CHECKING:
    from crabfleet.client.api import Client


@dataclass(frozen=True)
class Checkout:
    root: str
    remotes: list[str]
    """`origin` comes first."""

    @classmethod
    def around(cls, folder: str = ".") -> Self | None:
        trees = shutil.which("git") and _git(folder, "worktree", "list", "--porcelain")
        if not trees:
            return None
        lines = _git(folder, "config", "--get-regexp", r"^remote\..*\.url$")
        lines.sort(key=lambda line: not line.startswith("remote.origin."))
        # A remote's address may hold a password, which is not the server's to see.
        remotes = [re.sub(r"(?<=^http)(s?://)[^/]*@", r"\1", _value(line)) for line in lines]
        return cls(str(Path(_value(trees[0])).resolve()), remotes)

    @property
    def addresses(self) -> list[str]:
        return [self.root, *self.remotes]


async def full_name(client: "Client", named: str) -> str:
    """The owner can be left out, if only one enabled repo has that name."""
    if "/" in named or client.is_agent:
        return named
    ending = f"/{named.strip().lower()}"
    match [name for name in await client.repos() if name.endswith(ending)]:
        case [only]:
            return only
        case []:
            raise Missing(f"No enabled repo is called “{named}”. See `crabfleet repo list`.")
        case several:
            raise Misuse(f"“{named}” could be {' or '.join(several)}. Say which.")


async def default_repo(client: "Client", checkout: Checkout | None) -> str | None:
    """The checkout's repo, or outside a checkout the preferred one. An agent has only its own."""
    if client.is_agent:
        return None
    if checkout:
        if name := await client.repo_at(checkout.addresses):
            return name
        raise Failure(
            f"{checkout.root} is not an enabled repo. "
            "Enable it with `crabfleet repo add`, or name another with --repo."
        )
    if names := await client.repos():
        return names[0]
    raise Failure("No repo is enabled yet. Add one with `crabfleet repo add`.")


def _git(folder: str, *arguments: str) -> list[str]:
    command = ["git", "-C", folder, *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    return done.stdout.decode(errors="replace").splitlines()


def _value(line: str) -> str:
    return line.partition(" ")[2]
