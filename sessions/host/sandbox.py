"""What one session's sandboxes contain: their files, mounts and environment."""

import os
import shutil
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions import guest
from sessions.agents.codex import INSTALLATION, bundled_codex
from sessions.host.bubblewrap import HOSTNAME, Mount, python_command, sandbox_owner
from sessions.host.paths import HostFiles, SessionFiles, WorkspaceFiles
from sessions.wire import places
from sessions.wire.job import Job
from sessions.wire.places import CACHE, GUEST, HOME, WORKSPACE

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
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

    def command(
        self, bwrap: Path, module: str, *arguments: str, read_only: bool = False
    ) -> list[str]:
        """Run one of the guest's modules as process 1 of a new sandbox.

        A read-only one also has an empty home and cache, which are gone when it ends.
        """
        host = HostFiles(self.data)
        own = [Mount(source, target, writable=True) for target, source in self.writable.items()]
        if self.job.read_only and module == "init":
            own = [mount._replace(writable=mount.target != WORKSPACE) for mount in own]
        mounts = [
            Mount(self.session.etc, "/etc"),
            *(
                Mount(source.resolve(), str(source))
                for source in _shared_from_etc()
                if (self.session.etc / source.name).exists()
            ),
            Mount(self.session.guest, GUEST),
            Mount(host.mirror(self.job.mirror), places.MIRROR),
            Mount(bundled_codex(), INSTALLATION),
            Mount(host.agents, places.AGENTS),
            *_client_packages(),
            *(Mount(path, str(path)) for path in self._toolchains()),
            *([Mount(self.workspace.checkout, WORKSPACE)] if read_only else own),
        ]
        return python_command(
            bwrap,
            ["-c", places.RUN_MODULE, module, *arguments],
            mounts=mounts,
            scratch=[HOME, CACHE] if read_only else [],
            hidden=[self.data.root, *_homes()],
            environment=self._own_environment(),
            directory=WORKSPACE,
        )

    def environment(self) -> dict[str, str]:
        """For the session's commands. Crabfleet's own git gets none of the repo's variables."""
        return self._own_environment() | self.job.environment

    def _own_environment(self) -> dict[str, str]:
        agents = [f"{GUEST}/bin", f"{INSTALLATION}/bin", f"{INSTALLATION}/codex-path"]
        tools = [str(path / "bin" if path.is_dir() else path.parent) for path in self._toolchains()]
        return {
            "HOME": HOME,
            "USER": "crab",
            "LOGNAME": "crab",
            "SHELL": "/bin/bash",
            "PATH": ":".join([f"{HOME}/.local/bin", *agents, *tools, SYSTEM_PATH]),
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
        return list(filter(Path.exists, map(Path, self.job.toolchains)))


def _shared_from_etc() -> list[Path]:
    paths = (path for pattern in SHARED_FROM_ETC for path in Path("/etc").glob(pattern))
    return [path for path in paths if path.exists()]


def _client_packages() -> list[Mount]:
    """Ours are named one by one, since a source checkout may hold anything beside them."""
    library = PathFinder.find_spec("httpx")  # Found without loading it, which would slow a start.
    libraries = Path(str(library and library.origin)).parents[1]
    ours = Path(guest.__file__).parents[2]
    return [
        Mount(libraries, places.LIBRARIES),
        *(Mount(ours / name, f"{places.OUR_PACKAGES}/{name}") for name in CLIENT_PACKAGES),
    ]


def _homes() -> list[Path]:
    """In a container, the server's user may have none."""
    with suppress(RuntimeError):
        return [Path.home()]
    return []
