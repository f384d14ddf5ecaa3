"""For each large repo in use, one checkout made ahead. The next workspace takes it by rename.

It is made from the mirror alone, in a sandbox that holds nothing of any person's, and no checkout
ever comes back here. So it carries nothing from one person to another.
"""

import asyncio
import logging
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from admin_policy.git import start_git
from sessions import guest
from sessions.host.bubblewrap import SYSTEM_PATH, Mount, python_command, sandbox_owner
from sessions.host.paths import HostFiles
from sessions.host.removal import remove_folder
from sessions.wire import places, unix

logger = logging.getLogger(__name__)

MIN_FILES, MAX_BYTES, MAX_REPOS = 2000, 2 * 10**9, 4
BLOCK = 4096
SHARE_OF_FREE_SPACE = 0.1
KEPT_SECONDS = 7 * 24 * 3600
# The session that asked has the machine to itself while it starts.
DELAY_SECONDS = 2
TIMEOUT_SECONDS = 600
READY, DRAFT, DISCARDED = ".ready", ".draft", ".discarded"


class PreparedCheckouts:
    def __init__(self, files: HostFiles) -> None:
        self._files = files
        self._one_at_a_time = asyncio.Lock()
        self._waiting: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def claim(self, mirror: str, checkout: Path) -> None:
        """Does nothing if none is ready, or if the workspace has files of its own."""
        with suppress(OSError):
            checkout.parent.mkdir(exist_ok=True)
            self._ready(mirror).rename(checkout)

    def replenish_soon(self, bwrap: Path, mirror: str, commit: str) -> None:
        if mirror not in self._waiting:
            self._waiting.add(mirror)
            self._tasks.add(task := asyncio.create_task(self.replenish(bwrap, mirror, commit)))
            task.add_done_callback(self._tasks.discard)

    async def replenish(self, bwrap: Path, mirror: str, commit: str) -> None:
        await asyncio.sleep(DELAY_SECONDS)
        async with self._one_at_a_time:
            self._waiting.discard(mirror)
            if self._ready(mirror).exists():
                return
            if not await asyncio.to_thread(self._is_worthwhile, mirror, commit):
                return
            if (lock := unix.try_lock(self._lock)) is None:  # The last host is still leaving.
                return
            try:
                await self._make(bwrap, mirror, commit)
            except OSError as error:
                logger.warning("Could not prepare a checkout: %s", error)
            finally:
                os.close(lock)
            await self.prune()

    async def prune(self, mirrors_in_use: Collection[str] | None = None) -> None:
        """Remove what a crash left, the long unused, and the oldest beyond the limit."""
        folder = self._files.prepared
        ready = sorted(folder.glob(f"*{READY}"), key=lambda path: -path.stat().st_mtime)
        unwanted = [
            path
            for rank, path in enumerate(ready)
            if rank >= MAX_REPOS
            or time.time() - path.stat().st_mtime > KEPT_SECONDS
            or (mirrors_in_use is not None and path.stem not in mirrors_in_use)
        ]
        if not unix.is_locked(self._lock):
            unwanted += folder.glob(f"*{DRAFT}")
        for path in unwanted:  # Renamed first, so that nobody claims half of one.
            path.rename(self._new_name(DISCARDED))
        for path in list(folder.glob(f"*{DISCARDED}")):
            with suppress(subprocess.CalledProcessError):  # The next pruning tries again.
                await asyncio.to_thread(remove_folder, path)

    def _is_worthwhile(self, mirror: str, commit: str) -> bool:
        room = min(MAX_BYTES, shutil.disk_usage(self._files.prepared).free * SHARE_OF_FREE_SPACE)
        count, listing = 0, ["ls-tree", "-r", "--long", commit]
        with start_git(*listing, repository=self._files.mirror(mirror)) as process:
            assert process.stdout
            for entry in process.stdout:
                size = entry.split(maxsplit=4)[3]  # A submodule has none.
                count, room = count + 1, room - BLOCK - (int(size) if size.isdigit() else 0)
                if room < 0:
                    process.kill()
                    return False
        return count >= MIN_FILES

    async def _make(self, bwrap: Path, mirror: str, commit: str) -> None:
        draft = self._new_name(DRAFT)
        draft.mkdir()
        os.chown(draft, *sandbox_owner())
        command = python_command(
            bwrap,
            ["-c", places.RUN_MODULE, "prepared", places.MIRROR],
            mounts=[
                Mount(Path(guest.__file__).parent, places.GUEST),
                Mount(self._files.mirror(mirror), places.MIRROR),
                Mount(draft, places.WORKSPACE, writable=True),
            ],
            hidden=[self._files.data.root],
            environment={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"},
            directory=places.WORKSPACE,
        )
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            "nice", *command, env={}, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
        )
        try:
            assert process.stdout
            async with asyncio.timeout(TIMEOUT_SECONDS):
                greeting = await process.stdout.readline()
                complaint, _ = await process.communicate(f"{commit}\n".encode())
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise OSError((greeting + complaint)[-500:].decode(errors="replace").strip())
        draft.rename(self._ready(mirror))

    @property
    def _lock(self) -> Path:
        return self._files.data.run_file("preparing.lock")

    def _ready(self, mirror: str) -> Path:
        return self._files.prepared / f"{mirror}{READY}"

    def _new_name(self, suffix: str) -> Path:
        return self._files.prepared / f"{secrets.token_hex(8)}{suffix}"
