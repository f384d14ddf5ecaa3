"""Finding a bubblewrap that works on this machine, or the one command that would mend it."""

import shlex
import shutil
import subprocess
from pathlib import Path

from admin_policy.text import one_line
from sessions.agents.codex import bundled_codex
from sessions.host.bubblewrap import python_command

KERNEL_SETTINGS = Path("/proc/sys")
APPARMOR_PROFILE = "/etc/apparmor.d/crabfleet-bwrap"
# Kernel settings that turn user namespaces off when they are 0, with a value that turns them on.
NAMESPACE_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}


class NoSandbox(Exception):
    """Carries what to install or change."""


def find_bubblewrap() -> Path:
    """The system's bubblewrap if it can make a sandbox, else the one that comes with Codex."""
    system = shutil.which("bwrap")
    candidates = [Path(system)] if system else []
    candidates.append(bundled_codex() / "codex-resources" / "bwrap")
    for bwrap in candidates:
        trial = subprocess.run(
            python_command(bwrap, ["-c", "import socket, termios"]),
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if trial.returncode == 0:
            return bwrap
    complaint = one_line(trial.stderr.decode(errors="replace"), 200)
    raise NoSandbox(f"No sandbox can be made here ({complaint}). {remedy(candidates[0])}")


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
