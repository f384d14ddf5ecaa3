"""What one session's sandboxes contain: their files, mounts and environment."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions import guest
from sessions.agents import AGENTS
from sessions.host.bubblewrap import HOSTNAME, UID, Mount, python_command, sandbox_owner
from sessions.host.paths import HostFiles, SessionFiles, WorkspaceFiles
from sessions.wire.job import Job

WORKSPACE = "/workspace"
HOME = "/home/crab"
MIRROR = "/opt/crabfleet/upstream.git"
GUEST = "/opt/crabfleet/guest"
PROMPT_FILE = "/etc/crabfleet/prompt.md"
IMAGES = "/etc/crabfleet/images"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
GATEWAY_PORT = 7311
GATEWAY = f"http://127.0.0.1:{GATEWAY_PORT}"

# The parts of the host's /etc that programs under /usr need, and that hold nothing private.
SHARED_FROM_ETC = [
    "alternatives",
    "fonts",
    "inputrc",
    "java*",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "os-release",
    "protocols",
    "services",
    "terminfo",
]
CERTIFICATE_VARIABLES = [
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
]
SHELL_SETUP = r"""PS1='\[\e[1;36m\]\w\[\e[0m\] \$ '
alias ls='ls --color=auto' grep='grep --color=auto'
"""


class Sandbox:
    def __init__(self, data: DataDir, job: Job) -> None:
        self.data = data
        self.job = job
        self.session = SessionFiles(data, job.session_id)
        self.workspace = WorkspaceFiles(data, job.workspace)

    def furnish(self, certificate: str, images: dict[str, bytes]) -> None:
        """Make everything that will be mounted. Writes nothing where a sandbox has written."""
        for directory in (self.workspace.checkout, self.workspace.home):
            directory.mkdir(parents=True, exist_ok=True)
            os.chown(directory, *sandbox_owner())
        texts = {name: text.encode() for name, text in self._etc_files(certificate).items()}
        for name, content in (texts | images).items():
            path = self.session.etc / name.removeprefix("/etc/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        for source in _shared_from_etc():  # Mount points: the sandbox's /etc is read-only.
            if source.is_dir():
                (self.session.etc / source.name).mkdir(exist_ok=True)
            else:
                (self.session.etc / source.name).touch()
        # A copy, so that an upgrade does not change the guest under a running keeper.
        self.session.guest.mkdir(exist_ok=True)
        for script in Path(guest.__file__).parent.glob("*.py"):
            shutil.copyfile(script, self.session.guest / script.name)

    def command(
        self, bwrap: Path, script: str, *arguments: str, read_only: bool = False
    ) -> list[str]:
        """Run one of the guest's scripts as process 1 of a new sandbox.

        A read-only one also has an empty home, which is gone when it ends.
        """
        home = [] if read_only else [Mount(self.workspace.home, HOME, writable=True)]
        mounts = [
            Mount(self.session.etc, "/etc"),
            *(
                Mount(source.resolve(), str(source))
                for source in _shared_from_etc()
                if (self.session.etc / source.name).exists()
            ),
            Mount(self.session.guest, GUEST),
            Mount(HostFiles(self.data).mirror(self.job.mirror), MIRROR),
            *(Mount(agent.installation(), agent.home) for agent in AGENTS.values()),
            Mount(self.workspace.checkout, WORKSPACE, writable=not read_only),
            *home,
        ]
        return python_command(
            bwrap,
            [f"{GUEST}/{script}", *arguments],
            mounts=mounts,
            scratch=[HOME] if read_only else [],
            hidden=[self.data.root, *_homes()],
            environment=self.environment(),
            directory=WORKSPACE,
        )

    def environment(self) -> dict[str, str]:
        tools = [directory for agent in AGENTS.values() for directory in agent.search_path()]
        system = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]
        environment = {
            "HOME": HOME,
            "USER": "crab",
            "LOGNAME": "crab",
            "SHELL": "/bin/bash",
            "PATH": ":".join([f"{HOME}/.local/bin", *tools, *system]),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "CRABFLEET_SESSION_ID": self.job.session_id,
            "CRABFLEET_PROMPT_FILE": PROMPT_FILE,
            "NPM_CONFIG_PREFIX": f"{HOME}/.local",
            **dict.fromkeys(CERTIFICATE_VARIABLES, CERTIFICATES),
            **dict.fromkeys(["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"], GATEWAY),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], f"localhost,127.0.0.1,::1,{HOSTNAME}"),
        }
        for agent in AGENTS.values():
            environment |= agent.environment()
        return environment

    def _etc_files(self, certificate: str) -> dict[str, str]:
        files = {
            "passwd": f"crab:x:{UID}:{UID}::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
            "group": f"crab:x:{UID}:\nnogroup:x:65534:\n",
            "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "bash.bashrc": SHELL_SETUP,
            "profile": '[ -n "$BASH" ] && [ -n "$PS1" ] && . /etc/bash.bashrc\ntrue\n',
            "gitconfig": (
                f"[user]\nname = {_git_value(self.job.author_name)}\n"
                f"email = {_git_value(self.job.author_email)}\n"
                "[safe]\ndirectory = *\n"  # The mirror belongs to the server's user.
            ),
            CERTIFICATES: certificate,
            PROMPT_FILE: self.job.prompt,
        }
        for agent in AGENTS.values():
            files |= agent.system_files(gateway=GATEWAY, workspace=WORKSPACE, model=self.job.model)
        return files


def _shared_from_etc() -> list[Path]:
    paths = (path for pattern in SHARED_FROM_ETC for path in Path("/etc").glob(pattern))
    return [path for path in paths if path.exists()]


def _homes() -> list[Path]:
    """In a container, the server's user may have none."""
    with suppress(RuntimeError):
        return [Path.home()]
    return []


def _git_value(text: str) -> str:
    escaped = " ".join(text.split()).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
