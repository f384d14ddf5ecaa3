"""Running git outside a sandbox: on remotes, and on bare repositories that Crabfleet owns.

Imports no Django. Never point this at a workspace, whose config and hooks an agent controls.
"""

import base64
import os
import pwd
import re
import shlex
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from admin_policy.text import one_line

LISTING_TIMEOUT = 30
TRANSFER_TIMEOUT = 3600
ALLOWED_PROTOCOLS = "file:git:http:https:ssh"
# Set when Crabfleet is started from a hook or an alias; they would redirect every command.
REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"}
UNUSABLE_IN_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/]|(^|/)\.|\.lock(/|$)|[./]$|^(@|HEAD)$"
)

_running: set[subprocess.Popen[bytes]] = set()


class GitError(Exception):
    """Carries a message fit to show to the user."""


def git_environment(config: Mapping[str, str] | None = None) -> dict[str, str]:
    # The rest of the environment stays: it holds the server user's SSH agent and proxies.
    environment = {
        name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES
    }
    environment |= {
        "GIT_ALLOW_PROTOCOL": ALLOWED_PROTOCOLS,
        "GIT_ASKPASS": "",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_LITERAL_PATHSPECS": "1",
        "SSH_ASKPASS_REQUIRE": "never",
        "LC_ALL": "C",
    }
    # Settings travel in the environment because anyone on the machine can read arguments.
    settings = {"core.hooksPath": os.devnull, **(config or {})}
    first = int(environment.get("GIT_CONFIG_COUNT") or 0)
    for index, (key, value) in enumerate(settings.items(), first):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment | {"GIT_CONFIG_COUNT": str(first + len(settings))}


def start_git(
    *arguments: str,
    repository: Path | None = None,
    config: Mapping[str, str] | None = None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["git", *([f"--git-dir={repository}"] if repository else []), *arguments],
        cwd="/",
        env=git_environment(config),
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        start_new_session=True,  # With no terminal, ssh cannot stop to ask a question.
        umask=0o022,  # Sandboxes read mirrors as another user.
    )


def git(
    *arguments: str,
    repository: Path | None = None,
    config: Mapping[str, str] | None = None,
    timeout: float = TRANSFER_TIMEOUT,
    stdin: IO[bytes] | str = "",
    stdout: int = subprocess.PIPE,
) -> str:
    source, text = (subprocess.PIPE, stdin.encode()) if isinstance(stdin, str) else (stdin, None)
    with start_git(
        *arguments, repository=repository, config=config, stdin=source, stdout=stdout
    ) as process:
        _running.add(process)
        try:
            output, complaint = process.communicate(text, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise GitError(f"no answer within {timeout:.0f} seconds") from None
        finally:
            _running.discard(process)
    if process.returncode:
        raise GitError(_explanation(complaint.decode(errors="replace")))
    return (output or b"").decode(errors="replace")


def end_running_commands() -> None:
    """For a process that is leaving. Git tidies away its locks when it is told to end."""
    for process in list(_running):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)


def _explanation(complaint: str) -> str:
    if "could not read Username" in complaint:
        return "it does not exist, or it is private and needs a token"
    complaint = complaint.partition("fatal: Could not read from remote repository")[0] or complaint
    return one_line(re.sub(r"(?m)^hint:.*|^(fatal|error): ", "", complaint))


def is_branch_name(name: str) -> bool:
    return bool(name) and not UNUSABLE_IN_BRANCH.search(name)


@dataclass(frozen=True)
class Branches:
    tips: dict[str, str]
    head: str

    @property
    def object_format(self) -> str:
        return "sha256" if any(len(commit) == 64 for commit in self.tips.values()) else "sha1"

    def choose(self, wanted: str = "", usual: str = "") -> str:
        """The wanted branch. If none is named: the usual one while it exists, else the default."""
        if not self.tips:
            raise GitError("it is empty: make a first commit")
        # HEAD can be detached, or name a branch that was never pushed.
        sole = list(self.tips) if len(self.tips) == 1 else []
        for name in [wanted] if wanted else [usual, self.head, *sole, "main", "master"]:
            if name in self.tips:
                return name
        problem = f"it has no branch “{wanted}”" if wanted else "it has no default branch"
        raise GitError(f"{problem} (it has {one_line(', '.join(self.tips), 200)})")


@dataclass(frozen=True)
class Remote:
    url: str
    token: str = field(default="", repr=False)
    """An access token, or `user:password`."""

    @property
    def is_local(self) -> bool:
        return self.url.startswith("/")

    def branches(self) -> Branches:
        listing = self.run("ls-remote", ["--symref"], ["HEAD", "refs/heads/*"], LISTING_TIMEOUT)
        head = re.search(r"(?m)^ref: refs/heads/(\S+)\tHEAD$", listing)
        tips = re.findall(r"(?m)^([0-9a-f]+)\trefs/heads/(\S+)$", listing)
        return Branches({name: commit for commit, name in tips}, head[1] if head else "")

    def run(
        self,
        command: str,
        options: list[str],
        refs: list[str],
        timeout: float = TRANSFER_TIMEOUT,
        repository: Path | None = None,
    ) -> str:
        """Run `ls-remote`, `fetch` or `push` against this remote."""
        if self.is_local:
            service = "receive-pack" if command == "push" else "upload-pack"
            options = [*options, f"--{service}={self._local_service(service)}"]
        arguments = [command, *options, "--", self.url, *refs]
        return git(*arguments, repository=repository, config=self._config(), timeout=timeout)

    def lfs(self, *arguments: str, repository: Path, stdin: str = "") -> None:
        """Run git-lfs with this remote as `origin`."""
        origin = {"remote.origin.url": Path(self.url).as_uri() if self.is_local else self.url}
        config = self._config() | origin | {"lfs.locksverify": "false"}
        git(
            "lfs",
            *arguments,
            repository=repository,
            config=config,
            stdin=stdin,
            stdout=subprocess.DEVNULL,
        )

    def _config(self) -> dict[str, str]:
        config = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        if self.token and self.url.startswith(("http://", "https://")):
            login = self.token if ":" in self.token else f"x-access-token:{self.token}"
            header = f"Authorization: Basic {base64.b64encode(login.encode()).decode()}"
            # LFS is under the address with ".git", whether or not the repo's own has it.
            for url in (self.url, f"{self.url.removesuffix('.git')}.git"):
                config[f"http.{url}.extraHeader"] = header
        return config

    def _local_service(self, service: str) -> str:
        # A repository set to `updateInstead` would otherwise let a push rewrite its working tree.
        command = ["git", "-c", "receive.denyCurrentBranch=refuse", service]
        try:
            owner = Path(self.url).stat()
        except OSError as error:
            raise GitError(f"{self.url}: {error.strerror}") from error
        if os.geteuid() == 0 and owner.st_uid != 0:
            # Root would run that user's hooks, and leave files that they cannot change.
            homes = {user.pw_uid: user.pw_dir for user in pwd.getpwall()}
            identity = [f"--reuid={owner.st_uid}", f"--regid={owner.st_gid}", "--clear-groups"]
            environment = [f"HOME={homes.get(owner.st_uid, '/')}", f"PATH={os.environ['PATH']}"]
            command = ["env", "-i", *environment, "setpriv", *identity, *command]
        return shlex.join(command)
