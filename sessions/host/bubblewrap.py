"""The command line that makes a sandbox: a read-only system, a few mounts, and no network."""

import os
import pwd
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

UID = 1000
HOSTNAME = "crabbox"
SYSTEM_DIRECTORIES = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"]
TEMPORARY = ["/tmp", "/var/tmp"]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PYTHON_PREFIX = "/opt/crabfleet/python"
NO_POWERS = ["--cap-drop", "ALL", "--uid", str(UID), "--gid", str(UID)]


class Mount(NamedTuple):
    source: Path
    target: str
    writable: bool = False


def sandbox_owner() -> tuple[int, int]:
    """The user and group that sandboxes run as, seen from outside. Never root."""
    if os.geteuid() != 0:
        return os.geteuid(), os.getegid()
    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid


def python_command(
    bwrap: Path,
    arguments: Sequence[str],
    *,
    powers: Sequence[str] = NO_POWERS,
    mounts: Sequence[Mount] = (),
    scratch: Sequence[str] = (),
    hidden: Sequence[Path] = (),
    environment: Mapping[str, str] | None = None,
    directory: str = "/",
) -> list[str]:
    """A command that runs this Python, with these arguments, as process 1 of a new sandbox."""
    python, own_mounts = _python()
    environment = dict(environment or {})
    if own_mounts:
        environment["LD_LIBRARY_PATH"] = f"{PYTHON_PREFIX}/lib"
    return confined(
        bwrap,
        [python, "-IS", *arguments],
        powers=["--as-pid-1", *powers],
        mounts=[*own_mounts, *mounts],
        scratch=scratch,
        hidden=hidden,
        environment=environment,
        directory=directory,
    )


def confined(
    bwrap: Path,
    argv: Sequence[str],
    *,
    powers: Sequence[str],
    mounts: Sequence[Mount],
    scratch: Sequence[str],
    hidden: Sequence[Path],
    environment: Mapping[str, str],
    directory: str = "/",
) -> list[str]:
    """A command that runs `argv` in a new sandbox. Start it with an empty environment.

    `hidden` directories stay out of sight even where they lie inside the system's.
    """
    launcher: list[str] = []
    sources = [str(bwrap), *(str(mount.source) for mount in mounts)]
    if os.geteuid() == 0:
        script = Path(__file__).with_name("drop_root.py")
        launcher = [sys.executable, "-IS", str(script), *map(str, sandbox_owner()), *sources, "--"]
        sources = [f"/tmp/{index}" for index in range(len(sources))]

    command = [*launcher, sources[0], "--unshare-all", "--unshare-user", *powers]
    command += ["--hostname", HOSTNAME, "--die-with-parent", "--new-session"]
    command += _system_mounts(hidden)
    command += ["--proc", "/proc", "--dev", "/dev"]
    for target in [*TEMPORARY, *scratch]:
        command += ["--perms", "1777", "--tmpfs", target]
    for source, mount in zip(sources[1:], mounts, strict=True):
        command += ["--bind" if mount.writable else "--ro-bind", source, mount.target]
    for name, value in environment.items():
        command += ["--setenv", name, value]
    return [*command, "--remount-ro", "/", "--chdir", directory, "--", *argv]


def python_script() -> str:
    """A shell script that runs this Python inside a sandbox."""
    python, mounts = _python()
    libraries = f"LD_LIBRARY_PATH={PYTHON_PREFIX}/lib " if mounts else ""
    return f'#!/bin/sh\n{libraries}exec {python} "$@"\n'


def is_system_path(path: Path) -> bool:
    return any(path.is_relative_to(directory) for directory in SYSTEM_DIRECTORIES)


def _system_mounts(hidden: Sequence[Path]) -> list[str]:
    arguments = []
    for directory in map(Path, SYSTEM_DIRECTORIES):
        if directory.is_symlink():
            arguments += ["--symlink", str(directory.readlink()), str(directory)]
        elif directory.exists():
            arguments += ["--ro-bind", str(directory), str(directory)]
    for path in sorted(filter(is_system_path, hidden), reverse=True):
        # Some system accounts have a home such as /usr/sbin, which has to stay.
        if len(path.parts) > 3 and path.exists():
            arguments += ["--tmpfs", str(path)]
    return arguments


def _python() -> tuple[str, list[Mount]]:
    """This interpreter's path inside a sandbox, and the mounts that put it there."""
    executable, *libraries = python_mounts()
    if is_system_path(executable.source):
        return str(executable.source), []
    return executable.target, [executable, *libraries]


def python_mounts() -> list[Mount]:
    """This interpreter, then its libraries: the rest of a prefix such as ~/.local is private."""
    executable = Path(sys.executable).resolve()
    prefix = Path(sys.base_prefix).resolve()
    if not executable.is_relative_to(prefix):  # A virtual environment with a copied interpreter.
        executable = prefix / "bin" / f"python{sys.version_info.major}.{sys.version_info.minor}"
    return [
        Mount(executable, f"{PYTHON_PREFIX}/bin/python3"),
        *(Mount(prefix / name, f"{PYTHON_PREFIX}/{name}") for name in {"lib", sys.platlibdir}),
    ]
