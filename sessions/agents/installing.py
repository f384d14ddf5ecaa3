"""Installing an agent. Its package is checked and unpacked, and none of its code is run."""

import base64
import hashlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from admin_policy.tls import machine_trust
from sessions.agents.packages import NODE_FOLDER, Package
from sessions.host.bubblewrap import is_system_path

OLDEST_NODE = (22, 19)
NEEDS_NODE = (
    "This agent needs Node.js 22.19 or later. Put one on the PATH, for example with "
    "`nvm install 22`, or install micromamba, and try again."
)


class CannotInstall(Exception):
    """Carries a message that says why, and what to do."""


def install(package: Package, agents: Path, registry: str) -> None:
    if package.needs_node and not (agents / NODE_FOLDER).is_dir():
        with _drafted(agents / NODE_FOLDER) as draft:
            _add_node(draft)
    if not (agents / package.folder).is_dir():
        with _drafted(agents / package.folder) as draft:
            _unpack(package, registry, draft)
            for dependency in package.dependencies:
                (folder := draft / "node_modules" / dependency.name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                with _drafted(folder) as inner:
                    _unpack(dependency, registry, inner)


@contextmanager
def _drafted(folder: Path) -> Iterator[Path]:
    """The folder appears whole or not at all, readable by the user that sandboxes run as."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
        yield (draft := Path(scratch, "package"))
        subprocess.run(["chmod", "-R", "a+rX", draft], check=True)
        if not folder.exists():
            draft.rename(folder)


def _unpack(package: Package, registry: str, draft: Path) -> None:
    url = f"{registry}/{package.name}/-/{package.folder}.tgz"
    with tempfile.NamedTemporaryFile(dir=draft.parent) as download:
        try:
            with httpx.stream(
                "GET", url, follow_redirects=True, timeout=60, verify=machine_trust()
            ) as response:
                download.writelines(response.raise_for_status().iter_bytes())
        except httpx.HTTPError as error:
            raise CannotInstall(f"Cannot download {package.name}: {error}") from error
        download.seek(0)
        if hashlib.file_digest(download, "sha512").digest() != base64.b64decode(package.integrity):
            raise CannotInstall(f"{url} is not the file that was pinned. Nothing was installed.")
        # Debian 12's Python, 3.11.2, has no filter in tarfile that would drop owners and modes.
        as_ours = ["--no-same-owner", "--no-same-permissions"]
        subprocess.run(["tar", "-xzf", download.name, "-C", draft.parent, *as_ours], check=True)


def _add_node(draft: Path) -> None:
    """A copy of the machine's, since a sandbox sees no home and the original may be upgraded."""
    node = shutil.which("node")
    if not (node and _version(node) >= OLDEST_NODE):
        node = _node_from_conda(draft.parent / "conda")
    (draft / "bin").mkdir(parents=True)
    (draft / "lib").mkdir()
    shutil.copy(node, draft / "bin/node")
    linked = subprocess.run(["ldd", Path(node).resolve()], capture_output=True, text=True).stdout
    for name, path in re.findall(r"(\S+) => (/.*) \(", linked):
        if not is_system_path(Path(path)):
            shutil.copy(path, draft / "lib" / Path(name).name)


def _version(node: str) -> tuple[int, ...]:
    printed = subprocess.run([node, "--version"], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"\d+", printed)))


def _node_from_conda(prefix: Path) -> str:
    if not shutil.which("micromamba"):
        raise CannotInstall(NEEDS_NODE)
    options = ["--quiet", "--yes", f"--prefix={prefix}", "--channel=conda-forge"]
    if subprocess.run(["micromamba", "create", *options, "nodejs>=22.19,<23"]).returncode:
        raise CannotInstall(NEEDS_NODE)
    return str(prefix / "bin/node")
