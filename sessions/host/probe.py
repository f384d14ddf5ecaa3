"""Finding a bubblewrap and a Podman that work on this machine, or what would mend them."""

import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

from admin_policy.text import one_line
from sessions.agents.codex import bundled_codex
from sessions.host import podman
from sessions.host.bubblewrap import SYSTEM_PATH, python_command

KERNEL_SETTINGS = Path("/proc/sys")
APPARMOR_PROFILE = "/etc/apparmor.d/crabfleet-bwrap"
# Kernel settings that turn user namespaces off when they are 0, with a value that turns them on.
NAMESPACE_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
TRIAL = ["-c", "import socket, termios"]


class NoSandbox(Exception):
    """Carries what to install or change."""


def find_bubblewrap() -> Path:
    """The system's bubblewrap if it can make a sandbox, else the one that comes with Codex."""
    system = shutil.which("bwrap")
    candidates = [Path(system)] if system else []
    candidates.append(bundled_codex() / "codex-resources" / "bwrap")
    for bwrap in candidates:
        if not (complaint := _failure_of(python_command(bwrap, TRIAL))):
            return bwrap
    raise NoSandbox(f"No sandbox can be made here ({complaint}). {remedy(candidates[0])}")


def find_podman(bwrap: Path) -> str:
    """Its version, once it has run a container."""
    advice = "sudo apt install podman runc"
    if not (program := shutil.which("podman", path=SYSTEM_PATH)):
        raise NoSandbox(f"A repo's image needs Podman. On Debian or Ubuntu, run: {advice}")
    if complaint := _failure_of(podman.python_command(bwrap, None, TRIAL)):
        raise NoSandbox(
            f"Podman cannot run a repo's image here ({complaint}). It needs version 4 or later, "
            f"runc, and user namespaces that may be nested. On Debian or Ubuntu, run: {advice}"
        )
    return subprocess.check_output([program, "--version"], text=True).strip()


require_podman = cache(find_podman)  # A failure is not remembered, so mending it needs no restart.


def describe_sandbox(*, with_images: bool) -> str:
    bwrap = find_bubblewrap()
    return f"{bwrap}, and images run with {find_podman(bwrap)}" if with_images else str(bwrap)


def _failure_of(command: list[str]) -> str:
    trial = subprocess.run(command, env={}, input=b"", capture_output=True, check=False)
    if trial.returncode == 0:
        return ""
    last_line = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return one_line(last_line, 300) or f"status {trial.returncode}"


def remedy(bwrap: Path, kernel_settings: Path = KERNEL_SETTINGS) -> str:
    def setting(name: str) -> str:
        path = kernel_settings / name.replace(".", "/")
        return path.read_text().strip() if path.exists() else ""

    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        profile = (
            f'abi <abi/4.0>, profile crabfleet-bwrap "{bwrap.resolve()}" flags=(unconfined) '
            "{ userns, }"
        )
        return (
            "AppArmor forbids user namespaces. Allow them for bubblewrap alone with:\n"
            f"echo {shlex.quote(profile)} | sudo tee {APPARMOR_PROFILE} "
            f"&& sudo apparmor_parser -r {APPARMOR_PROFILE}"
        )
    for name, value in NAMESPACE_SWITCHES.items():
        if setting(name) == "0":
            return (
                "User namespaces are turned off. Turn them on with:\n"
                f"echo {name}={value} | sudo tee /etc/sysctl.d/60-crabfleet.conf "
                "&& sudo sysctl --system"
            )
    return (
        "Bubblewrap needs user namespaces. In a container, allow them (for Docker, "
        "--privileged), or run Crabfleet on the machine itself."
    )
