"""Getting a job's image: from the machine's copy, from another keeper's pull, or by pulling it."""

import asyncio
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from admin_policy.datadir import write_atomically
from admin_policy.text import one_line
from sessions.host import podman
from sessions.host.bubblewrap import sandbox_owner
from sessions.host.images import Image, ImageFolder, place_of
from sessions.host.keeper.sandboxed import SandboxError
from sessions.host.keeper.unattended import read_lines
from sessions.host.sandbox import Sandbox
from sessions.wire.packets import memory_file

PULL_SECONDS = 3600
LOGINS = "registries.json"
SIGNS_OF_NO_LOGIN = ("unauthorized", "authentication required", "denied:")

Tell = Callable[[str], None]


async def obtain_image(sandbox: Sandbox, bwrap: Path, announce: Tell, show: Tell) -> Image:
    """It stays locked against removal for as long as this process lives."""
    name = sandbox.job.image
    try:
        async with asyncio.timeout(PULL_SECONDS):
            return await _obtain(sandbox, bwrap, announce, show)
    except TimeoutError:
        raise SandboxError(f"Cannot pull {name}: it took more than an hour.") from None
    except OSError as error:
        raise SandboxError(f"Cannot pull {name}: {error.strerror}.") from error


async def _obtain(sandbox: Sandbox, bwrap: Path, announce: Tell, show: Tell) -> Image:
    name = sandbox.job.image
    saved_at = Path(name).stat().st_mtime_ns if _is_archive(name) else 0
    place = place_of(sandbox.data, name, sandbox.job.image_revision, saved_at)
    waiting = False
    while True:
        with ExitStack() as held:
            folder = ImageFolder(place)
            held.callback(folder.close)
            if folder.lock(alone=False) and folder.description.exists():
                held.pop_all()
                return folder.image()
            if folder.lock(alone=True) and not folder.description.exists():
                announce(f"Pulling {name}.")
                write_atomically(folder.description, await _pull(sandbox, bwrap, folder, show))
                continue
        if not waiting:
            announce(f"Waiting for {name}, which another session is pulling.")
            waiting = True
        await asyncio.sleep(random.uniform(0.1, 0.3))


async def _pull(sandbox: Sandbox, bwrap: Path, folder: ImageFolder, show: Tell) -> bytes:
    """Returns the image's description."""
    name, logins = sandbox.job.image, sandbox.data.folder("secrets") / LOGINS
    network = json.loads(os.pread(sys.stdin.fileno(), 1 << 20, 0))  # As launch.py left it.
    folder.files.mkdir(exist_ok=True)
    os.chown(folder.files, *sandbox_owner())
    command = podman.pull_command(
        bwrap,
        folder.files,
        sandbox.session.guest,
        certificates=[Path(value) for key, value in network.items() if key.startswith("SSL_")],
        hidden=sandbox.hidden(),
    )
    last_line = ""

    def note(line: bytes) -> None:
        nonlocal last_line
        if text := one_line(line.decode(errors="replace"), 1000):
            show(last_line := text)

    with ExitStack() as files:
        archive = [os.open(name, os.O_RDONLY | os.O_NONBLOCK)] if _is_archive(name) else []
        for handle in archive:
            files.callback(os.close, handle)
        request = {
            "name": name,
            "archive": archive[0] if archive else None,
            "network": network,
            "logins": logins.read_text() if logins.exists() else "{}",
        }
        stdin = files.enter_context(memory_file(json.dumps(request).encode()))
        description = files.enter_context(memory_file())
        progress, writer = os.pipe()
        with os.fdopen(writer, "wb") as stderr:
            process = subprocess.Popen(  # noqa: ASYNC220 - it has to be this thread's child
                command, env={}, stdin=stdin, stdout=description, stderr=stderr, pass_fds=archive
            )
        files.callback(process.wait)
        files.callback(process.kill)
        await read_lines(progress, note)
        if await asyncio.to_thread(process.wait) == 0:
            description.seek(0)
            return description.read()
    raise SandboxError(f"Cannot pull {name}: {_explain(last_line.removeprefix('Error: '), name)}")


def _explain(cause: str, name: str) -> str:
    if _is_archive(name):
        is_foreign = "supported image formats" in cause and "no space left" not in cause
        return "it is not an archive from `podman save` or `docker save`." if is_foreign else cause
    if any(sign in cause.lower() for sign in SIGNS_OF_NO_LOGIN):
        login = f"podman login --authfile secrets/{LOGINS} {name.partition('/')[0]}"
        return f"{cause}. If it is private, run this in the server's data directory: {login}"
    return cause


def _is_archive(name: str) -> bool:
    return name.startswith("/")
