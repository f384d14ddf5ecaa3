"""What one session's sandboxes contain: their files, mounts and environment."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions import guest
from sessions.agents.codex import INSTALLATION, bundled_codex
from sessions.host import podman
from sessions.host.bubblewrap import HOSTNAME, SYSTEM_PATH, Mount, python_command, sandbox_owner
from sessions.host.images import Image
from sessions.host.paths import HostFiles, SessionFiles, WorkspaceFiles
from sessions.wire import places
from sessions.wire.job import Job
from sessions.wire.places import CACHE, GUEST, HOME, WORKSPACE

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
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
]
CLIENT_PACKAGES = ["admin_policy", "crabfleet", "relays", "sessions"]
PROXY_VARIABLES = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
TOOL_SETTINGS = {
    "XDG_CACHE_HOME": CACHE,
    "NPM_CONFIG_CACHE": f"{CACHE}/npm",
    "GOMODCACHE": f"{CACHE}/go-mod",
    "CARGO_HOME": f"{CACHE}/cargo",
    "UV_LINK_MODE": "copy",  # The cache is another mount, which no hard link can cross.
    # The system is read-only, so what is installed goes to the home.
    "NPM_CONFIG_PREFIX": f"{HOME}/.local",
    "CARGO_INSTALL_ROOT": f"{HOME}/.local",
    "GOBIN": f"{HOME}/.local/bin",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
}


class Sandbox:
    def __init__(self, data: DataDir, job: Job) -> None:
        self.data = data
        self.job = job
        self.session = SessionFiles(data, job.session_id)
        self.workspace = WorkspaceFiles(data, job.workspace)
        self.writable = {WORKSPACE: self.workspace.checkout, HOME: self.workspace.home}
        if job.cache:
            self.writable[CACHE] = HostFiles(data).caches / job.cache
        self.image: Image | None = None
        """The job's image, once its keeper has it."""

    def furnish(self, files: dict[str, bytes]) -> None:
        """Make everything that will be mounted. Writes nothing where a sandbox has written."""
        for directory in self.writable.values():
            directory.mkdir(parents=True, exist_ok=True)
            os.chown(directory, *sandbox_owner())
            directory.touch()  # A cache is removed when it has not been used for long.
        for name, content in files.items():
            path = self._source_of(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(0o755 if name.startswith(GUEST) else 0o644)
        for source in _shared_from_etc():  # Mount points: the sandbox's /etc is read-only.
            if source.is_dir():
                (self.session.etc / source.name).mkdir(exist_ok=True)
            else:
                (self.session.etc / source.name).touch()
        # A copy, so that an upgrade does not change the guest under a running keeper.
        for script in Path(guest.__file__).parent.glob("*.py"):
            shutil.copyfile(script, self.session.guest / script.name)

    def _source_of(self, name: str) -> Path:
        if name.startswith(GUEST):
            return self.session.guest / Path(name).relative_to(GUEST)
        if name.startswith("~/"):  # The guest copies these into the home.
            return self.session.etc / "crabfleet/home" / name.removeprefix("~/")
        return self.session.etc / Path(name).relative_to("/etc")

    def guest_command(self, bwrap: Path, *arguments: str, read_only: bool) -> list[str]:
        """Run sessions/guest/init.py as process 1 of a new sandbox, in the job's image if any.

        A read-only one also has an empty home and cache, which are gone when it ends.
        """
        own = [
            Mount(source, target, writable=not (self.job.read_only and target == WORKSPACE))
            for target, source in self.writable.items()
        ]
        own = [Mount(self.workspace.checkout, WORKSPACE)] if read_only else own
        scratch = [HOME, CACHE] if read_only else []
        if not self.job.image:
            return self._on_the_system(bwrap, ["init", *arguments], own, scratch)
        assert self.image
        return podman.python_command(
            bwrap,
            self.image.files,
            ["-c", places.RUN_MODULE, "in_image", self.environment()["PATH"], *arguments],
            mounts=[*self._etc_for_image(), *self._provisions(), *own],
            scratch=scratch,
            hidden=self.hidden(),
            directory=WORKSPACE,
        )

    def task_command(self, bwrap: Path, task: str) -> list[str]:
        """Run a task of sessions/guest/workspace.py in a new sandbox.

        It uses the machine's git even if the job has an image, so that no image can lose work.
        """
        own = [Mount(source, target, writable=True) for target, source in self.writable.items()]
        return self._on_the_system(bwrap, ["workspace", task], own, [])

    def _on_the_system(
        self, bwrap: Path, arguments: list[str], own: list[Mount], scratch: list[str]
    ) -> list[str]:
        mounts = [
            Mount(self.session.etc, "/etc"),
            *(
                Mount(source.resolve(), str(source))
                for source in _shared_from_etc()
                if (self.session.etc / source.name).exists()
            ),
            *self._provisions(),
            *(Mount(path, str(path)) for path in self._toolchains()),
            *own,
        ]
        return python_command(
            bwrap,
            ["-c", places.RUN_MODULE, *arguments],
            mounts=mounts,
            scratch=scratch,
            hidden=self.hidden(),
            environment=self._own_environment(),
            directory=WORKSPACE,
        )

    def _provisions(self) -> list[Mount]:
        host = HostFiles(self.data)
        return [
            Mount(self.session.guest, GUEST),
            Mount(host.mirror(self.job.mirror), places.MIRROR),
            Mount(host.agents, places.AGENTS),
            *_client_packages(),
        ]

    def _etc_for_image(self) -> list[Mount]:
        """Ours are laid one by one over the image's /etc, which its programs need."""
        not_ours = {"ssl", *(source.name for source in _shared_from_etc())}
        names = [
            f"/etc/{path.name}" for path in self.session.etc.iterdir() if path.name not in not_ours
        ]
        return [Mount(self._source_of(name), name) for name in [*names, places.CERTIFICATES]]

    def hidden(self) -> list[Path]:
        return [self.data.root, *_homes()]

    def environment(self) -> dict[str, str]:
        """For the session's commands. Crabfleet's own git gets none of the repo's variables."""
        if not self.image:
            return self._own_environment() | self.job.environment
        theirs = self.image.environment
        own = self._own_environment(theirs.get("PATH") or SYSTEM_PATH)
        own |= {
            "CRABFLEET_IMAGE": f"{self.job.image} ({self.image.id[:12]})",
            "GOPATH": f"{HOME}/go",  # Go's images name a folder that is read-only here.
            "LANG": theirs.get("LANG", own["LANG"]),
        }
        return theirs | own | self.job.environment

    def _own_environment(self, path: str = SYSTEM_PATH) -> dict[str, str]:
        agents = [f"{GUEST}/bin", f"{INSTALLATION}/bin", f"{INSTALLATION}/codex-path"]
        tools = [str(each / "bin" if each.is_dir() else each.parent) for each in self._toolchains()]
        return {
            "HOME": HOME,
            "USER": "crab",
            "LOGNAME": "crab",
            "SHELL": "/bin/bash",
            "PATH": ":".join([f"{HOME}/.local/bin", *agents, *tools, path]),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "CRABFLEET_SESSION_ID": self.job.session_id,
            "CRABFLEET_PROMPT_FILE": places.PROMPT_FILE,
            "CRABFLEET_BASE_COMMIT": self.job.base_commit,
            "CRABFLEET_MODEL": self.job.model,
            "OPENAI_API_KEY": places.PLACEHOLDER,
            **TOOL_SETTINGS,
            **dict.fromkeys(CERTIFICATE_VARIABLES, places.CERTIFICATES),
            **dict.fromkeys(PROXY_VARIABLES, places.GATEWAY),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], f"localhost,127.0.0.1,::1,{HOSTNAME}"),
        }

    def _toolchains(self) -> list[Path]:
        """They were built for the machine's system, so an image gets none."""
        return [] if self.job.image else list(filter(Path.exists, map(Path, self.job.toolchains)))


def _shared_from_etc() -> list[Path]:
    paths = (path for pattern in SHARED_FROM_ETC for path in Path("/etc").glob(pattern))
    return [path for path in paths if path.exists()]


def _client_packages() -> list[Mount]:
    """Ours are named one by one, since a source checkout may hold anything beside them."""
    libraries, ours = bundled_codex().parent, Path(guest.__file__).parents[2]
    # Installed ones are among the libraries, whose folder outlasts an upgrade.
    apart = [] if ours.resolve() == libraries else CLIENT_PACKAGES
    return [
        Mount(libraries, places.LIBRARIES),
        *(Mount(ours / name, f"{places.OUR_PACKAGES}/{name}") for name in apart),
    ]


def _homes() -> list[Path]:
    """In a container, the server's user may have none."""
    with suppress(RuntimeError):
        return [Path.home()]
    return []
