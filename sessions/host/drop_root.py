"""Start bubblewrap as an unprivileged user, when Crabfleet itself runs as root.

Usage: drop_root.py UID GID SOURCE... -- COMMAND...

That user cannot reach the data directory, and perhaps not Python either. So each source is
first mounted at /tmp/0, /tmp/1 and so on, in a mount namespace that no other process sees.
"""

import ctypes
import os
import stat
import sys

CLONE_NEWNS = 0x20000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, step: str) -> None:
    if result:
        sys.exit(f"cannot {step}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: bytes | None, flags: int) -> None:
    result = libc.mount(source.encode(), target.encode(), kind, ctypes.c_ulong(flags), None)
    check(result, f"mount {target}")


def main(uid: int, gid: int, sources: list[str], command: list[str]) -> None:
    check(libc.unshare(CLONE_NEWNS), "make a mount namespace")
    mount("none", "/", None, MS_REC | MS_PRIVATE)
    handles = [os.open(source, os.O_PATH) for source in sources]  # Some may be under /tmp.
    mount("tmpfs", "/tmp", b"tmpfs", 0)
    for index, handle in enumerate(handles):
        staged = f"/tmp/{index}"
        if stat.S_ISDIR(os.fstat(handle).st_mode):
            os.mkdir(staged)  # noqa: PTH102 - importing pathlib would slow every sandbox's start
        else:
            os.mknod(staged)
        mount(f"/proc/self/fd/{handle}", staged, None, MS_BIND | MS_REC)
    os.chdir("/")
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    os.execve(command[0], command, {})


if __name__ == "__main__":
    divider = sys.argv.index("--")
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:divider], sys.argv[divider + 1 :])
