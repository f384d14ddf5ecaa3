"""The files that Crabfleet makes for a sandbox: its /etc, its launchers, and its home's start."""

import shlex
from dataclasses import replace

from sessions.agents import AGENTS
from sessions.agents.base import Agent, Setup
from sessions.guest.client_programs import ENTRY_POINTS
from sessions.guest.init import ACTIVITY_PIPE
from sessions.host import podman
from sessions.host.bubblewrap import HOSTNAME, UID, python_script
from sessions.wire import places
from sessions.wire.job import Job
from sessions.wire.places import CERTIFICATES, GUEST, HOME, PROMPT_FILE, PYTHON, REPORT

SHELL_SETUP = r"""PS1='\[\e[1;36m\]\w\[\e[0m\] \$ '
alias ls='ls --color=auto' grep='grep --color=auto'
"""
# One line for the keeper: a word, and the hook's JSON if it holds something that was said.
REPORT_SCRIPT = f"""#!/bin/sh
case $1 in
  asked | answered) printf '%s %s\\n' "$1" "$(tr -d '\\n')" ;;
  *) cat > /dev/null; echo "$1" ;;
esac > {ACTIVITY_PIPE}
"""
LFS_FILTER = """[filter "lfs"]
clean = git-lfs clean -- %f
smudge = git-lfs smudge -- %f
process = git-lfs filter-process
required = true
[lfs]
locksverify = false
"""


def system_files(job: Job, certificate: str, *, with_lfs: bool) -> dict[str, str]:
    aliases = "".join(
        f"[url {_git_value(served)}]\ninsteadOf = {_git_value(address)}\n"
        for address, served in job.git_aliases.items()
    )
    return {
        "/etc/passwd": f"crab:x:{UID}:{UID}::{HOME}:/bin/bash\n"
        "nobody:x:65534:65534::/:/bin/false\n",
        "/etc/group": f"crab:x:{UID}:\nnogroup:x:65534:\n",
        "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
        "/etc/host.conf": "multi on\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        "/etc/bash.bashrc": SHELL_SETUP,
        "/etc/profile": '[ -n "$BASH" ] && [ -n "$PS1" ] && . /etc/bash.bashrc\ntrue\n',
        "/etc/gitconfig": (
            f"[user]\nname = {_git_value(job.author_name)}\n"
            f"email = {_git_value(job.author_email)}\n"
            "[safe]\ndirectory = *\n"  # The mirror belongs to the server's user.
            f"[push]\nautoSetupRemote = true\n{aliases}{LFS_FILTER if with_lfs else ''}"
        ),
        CERTIFICATES: certificate,
        PROMPT_FILE: job.prompt,
        PYTHON: podman.python_script() if job.image else python_script(),
        REPORT: REPORT_SCRIPT,
        **_client_programs(),
    }


def _client_programs() -> dict[str, str]:
    python, packages = places.CLIENT_PYTHON, f"{places.OUR_PACKAGES}:{places.LIBRARIES}"
    commands = {
        python: places.guest_program("client_programs", python, packages, places.WORKSPACE),
        **{f"{GUEST}/bin/{name}": [python, name] for name in ENTRY_POINTS},
    }
    return {path: f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n' for path, argv in commands.items()}


def agents_files(job: Job, setup: Setup, skills: dict[str, bytes]) -> dict[str, bytes]:
    """Every agent is set up, since a person in a shell may start any of them."""
    files: dict[str, bytes] = {}
    for agent in AGENTS.values():
        texts = agent.files(replace(setup, model=job.model if agent.name == job.agent else ""))
        if agent.package:
            texts[f"{GUEST}/bin/{agent.name}"] = _launcher(agent, agent.package.inside)
        files |= {path: text.encode() for path, text in texts.items() if text}
        files |= {f"{agent.skills_folder}/{path}": content for path, content in skills.items()}
    return files


def not_installed(agent: Agent) -> str:
    command = f"crabfleet agents install {agent.name}"
    return f"{agent.label} is not installed. On the server, run: {command}"


def _launcher(agent: Agent, installation: str) -> str:
    complaint = shlex.quote(not_installed(agent))
    return (
        f"#!/bin/sh\n[ -d {installation} ] || {{ echo {complaint} >&2; exit 127; }}\n"
        f'exec {agent.launcher()} "$@"\n'
    )


def _git_value(text: str) -> str:
    escaped = " ".join(text.split()).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
