"""Has Podman fetch an image, and leaves its layers as one tree in FOLDER/root.

Usage: pull FOLDER PODMAN... The request is on stdin, progress goes to stderr, and the image's
description to stdout.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, CalledProcessError, Popen, check_call, check_output

LOGINS = Path("/run/logins.json")
MOUNT_POINTS = [
    "cache",
    "dev",
    "home",
    "home/crab",
    "proc",
    "run",
    "tmp",
    "var",
    "var/tmp",
    "workspace",
]
LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?/")


def store(podman: list[str], folder: Path, name: str, archive: int | None) -> list[str]:
    """Returns the command for the Podman whose storage now has the image.

    The second driver always works, but copies the whole tree for each layer.
    """
    overlay, vfs = (
        # There is one user here, so every file becomes that user's.
        [
            *podman,
            f"--root={folder / kind}",
            f"--storage-driver={kind}",
            f"--storage-opt={kind}.ignore_chown_errors=true",
        ]
        for kind in ("overlay", "vfs")
    )
    if subprocess.run([*overlay, "images"], capture_output=True).returncode == 0:
        if not (failure := fetch(overlay, name, archive)):
            return overlay
        if "UIDs or GIDs" not in failure:  # As for a deletion that is recorded as another user's.
            sys.exit(failure)
        tell("Starting again, with slower storage")
    if failure := fetch(vfs, name, archive):
        sys.exit(failure)
    return vfs


def fetch(podman: list[str], name: str, archive: int | None) -> str:
    """Returns what went wrong, if anything."""
    if archive is None:
        plain_http = ["--tls-verify=false"] if LOOPBACK.match(name) else []
        command = [*podman, "pull", f"--authfile={LOGINS}", *plain_http, name]
    else:
        os.lseek(archive, 0, os.SEEK_SET)
        command = [*podman, "load"]
    with Popen(command, stdin=archive, stdout=DEVNULL, stderr=PIPE, text=True) as process:
        assert process.stderr
        for line in process.stderr:
            if line.startswith("Error: "):
                return " ".join([line, *process.stderr]).replace("\n", "")
            tell(line.rstrip())
    return f"Podman ended with status {process.returncode}" if process.returncode else ""


def tell(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


def unpack(podman: list[str], root: Path) -> None:
    image, *others = set(check_output([*podman, "images", "--quiet"], text=True).split())
    if others:
        sys.exit("the archive holds several images; save just one")
    [facts] = json.loads(check_output([*podman, "image", "inspect", image]))
    tell(f"Unpacking {facts['Size'] / 1e6:,.0f} MB")
    layers = check_output([*podman, "image", "mount", image], text=True).strip()
    try:
        check_call(["cp", "--archive", layers, root])
    finally:
        check_output([*podman, "image", "unmount", image])
    make_mount_points(root)
    variables = (each.partition("=") for each in facts["Config"].get("Env") or [])
    print(json.dumps({"id": facts["Id"], "environment": {k: v for k, _, v in variables if k}}))


def make_mount_points(root: Path) -> None:
    """A keeper measures these from outside, where a link would lead to the machine's own."""
    for name in MOUNT_POINTS:
        path = root / name
        if path.is_symlink() or path.is_file():
            path.unlink()
        path.mkdir(exist_ok=True)


def remove(*paths: Path) -> None:
    """Podman leaves a mount in its storage."""
    for mounted in (each for path in paths for each in path.glob("overlay/overlay")):
        subprocess.run(["umount", "--lazy", mounted], capture_output=True)
    check_call(["rm", "-rf", *paths])


def main(folder: Path, podman: list[str]) -> None:
    request = json.load(sys.stdin)
    root, scratch = folder / "root", folder / "scratch"
    remove(root, scratch)  # What an interrupted pull left.
    scratch.mkdir()
    check_call(["mount", "--bind", scratch, "/var/tmp"])  # Podman unpacks archives there.
    LOGINS.write_text(request["logins"])
    os.environ |= request["network"] | {"TMPDIR": str(scratch)}
    try:
        unpack(store(podman, scratch, request["name"], request["archive"]), root)
    except CalledProcessError:
        remove(root)
        sys.exit(1)  # The command has said why.
    finally:
        remove(scratch)
    check_call(["sync", "--file-system", root])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
