"""What is done from inside each time a sandbox opens, since the host writes nothing there.

It prints, as JSON, the commands that would complete a fresh checkout.
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from .git import succeeds

TEMPLATE = Path("/etc/crabfleet/home")
RECORD = ".crabfleet-files.json"
SETTINGS_FILES = (".claude.json", "settings.json")


def furnish_home() -> None:
    """Agents keep their own state in their settings files, so there only our keys are replaced."""
    home = Path.home()
    before = _read_json(home / RECORD)
    now: dict[str, list[str]] = {}
    for source in filter(Path.is_file, TEMPLATE.rglob("*")):
        name = str(source.relative_to(TEMPLATE))
        target, content, now[name] = home / name, source.read_bytes(), []
        if source.name in SETTINGS_FILES and "/skills/" not in name:
            ours = json.loads(content)
            theirs = {k: v for k, v in _read_json(target).items() if k not in before.get(name, [])}
            content, now[name] = json.dumps(theirs | ours, indent=2).encode(), list(ours)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        target.chmod(0o755 if content.startswith(b"#!") else 0o644)
    for name in before.keys() - now.keys():
        (home / name).unlink(missing_ok=True)
    (home / RECORD).write_text(json.dumps(now))


def _read_json(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def point_origin(mirror: str, origin: str) -> None:
    """A checkout is cloned from the mirror, but fetches and pushes through the gateway."""
    with suppress(OSError):
        if origin and f"url = {mirror}\n".encode() in Path(".git/config").read_bytes():
            succeeds("remote", "set-url", "origin", origin)


def missing_parts() -> list[str]:
    commands = ["git submodule update --init --recursive"] if Path(".gitmodules").exists() else []
    if succeeds("grep", "--quiet", "filter=lfs", "--", "*.gitattributes"):
        absent = (
            "echo 'This repo uses Git LFS. Install git-lfs on the server, and in any image.'; false"
        )
        commands.append("git lfs pull" if shutil.which("git-lfs") else absent)
    return commands


if __name__ == "__main__":
    furnish_home()
    point_origin(sys.argv[1], sys.argv[2])
    print(json.dumps(missing_parts() if "--fresh" in sys.argv else []))
