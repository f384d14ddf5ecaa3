"""Removing what sandboxes wrote, without following a link that they made."""

import subprocess
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions.host import images
from sessions.host.paths import HostFiles, WorkspaceFiles
from sessions.wire.calls import Discard


def discard_workspace(data: DataDir, call: Discard) -> None:
    files = WorkspaceFiles(data, call.workspace)
    for folder in [files.root] if call.with_saved_work else [files.checkout, files.home]:
        remove_folder(folder)


def prune_caches(data: DataDir, unused_since: float) -> None:
    for cache in [*HostFiles(data).caches.iterdir(), *data.folder("workspaces").glob("copy-*")]:
        if cache.stat().st_mtime < unused_since:
            remove_folder(cache)
    for folder in images.unused(data, unused_since):
        remove_folder(folder)


def remove_folder(folder: Path) -> None:
    if folder.exists():
        # Go makes its cache read-only, and a tree may be deeper than Python can recurse.
        subprocess.run(["chmod", "-R", "u+rwX", folder], stderr=subprocess.DEVNULL)
        subprocess.run(["rm", "-rf", folder], check=True)
