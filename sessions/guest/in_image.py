"""The first process in a container. It gives up being root, tries the image, and becomes `init`.

Usage: in_image PATH ARGUMENT... Its keeper is at file 3.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import init

KEEPER = 3
UID = 1000
CLONE_NEWUSER = 0x10000000
PR_CAPBSET_DROP = 24
CAPABILITY_VERSION = 0x20080522
NEEDED = ["/bin/bash", "/bin/sh", "/usr/bin/env", "git"]

libc = ctypes.CDLL(None, use_errno=True)


def become_ordinary_user() -> None:
    """Podman has one id to give, and makes it root's. A namespace of our own renames it."""
    if libc.unshare(CLONE_NEWUSER):
        sys.exit(f"cannot make a user namespace: {os.strerror(ctypes.get_errno())}")
    Path("/proc/self/setgroups").write_text("deny")
    for name in ("uid_map", "gid_map"):
        Path("/proc/self", name).write_text(f"{UID} 0 1")
    for capability in range(64):  # Its maker has all of them there.
        libc.prctl(PR_CAPBSET_DROP, *map(ctypes.c_ulong, (capability, 0, 0, 0)))
    if libc.capset((ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()):
        sys.exit(f"cannot drop capabilities: {os.strerror(ctypes.get_errno())}")


def require_programs(path: str) -> None:
    if missing := [name for name in NEEDED if not shutil.which(name, path=path)]:
        sys.exit(
            f"the repo's image has no {' or '.join(missing)}. "
            "Add what it lacks, or have an owner name another under Admin > Repos."
        )
    try:
        subprocess.run(["/bin/bash", "-c", ""], env={}, check=False)
    except OSError as error:
        sys.exit(
            f"the image's programs cannot run here ({error.strerror}). "
            f"It has to be built for {os.uname().machine}."
        )


if __name__ == "__main__":
    become_ordinary_user()
    require_programs(sys.argv[1])
    init.main(KEEPER, *sys.argv[2:])
