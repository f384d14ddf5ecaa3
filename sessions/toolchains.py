"""Finding the toolchains that version managers have put in the server user's home.

Each version is offered by itself, and never a manager's own folder, which may hold tokens.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from sessions.host.bubblewrap import is_system_path
from sessions.models import Toolchain
from sessions.wire.places import HOME

# The variable that moves each, its usual place, and where it keeps its versions.
MANAGERS = {
    "nvm": ("NVM_DIR", "~/.nvm", "versions/node/*"),
    "pyenv": ("PYENV_ROOT", "~/.pyenv", "versions/*"),
    "rustup": ("RUSTUP_HOME", "~/.rustup", "toolchains/*"),
    "uv": ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", "*"),
}


def refresh() -> None:
    found = {str(path): manager for manager, path in _found() if _can_be_mounted(path)}
    Toolchain.objects.exclude(path__in=found).filter(mounted=False).delete()
    rows = [Toolchain(manager=manager, path=path) for path, manager in found.items()]
    Toolchain.objects.bulk_create(rows, ignore_conflicts=True)


def _found() -> Iterator[tuple[str, Path]]:
    for manager, (variable, usual, pattern) in MANAGERS.items():
        root = Path(os.environ.get(variable) or usual).expanduser()
        yield from ((manager, each.parent.resolve()) for each in root.glob(f"{pattern}/bin"))
    if uv := shutil.which("uv"):
        yield "uv", Path(uv).resolve()


def _can_be_mounted(path: Path) -> bool:
    """A sandbox has the system's already, and could plant a link at a mount point in its home."""
    return not (is_system_path(path) or path.is_relative_to(HOME))
