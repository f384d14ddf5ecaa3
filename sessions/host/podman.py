"""The command lines that run Podman: rootless, and itself confined by bubblewrap.

So it needs no subordinate ids and shares nothing with the machine's own Podman, and whatever
ends its sandbox also ends the container and erases all record of it.
"""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from sessions.host import bubblewrap
from sessions.host.bubblewrap import HOSTNAME, PYTHON_PREFIX, SYSTEM_PATH, TEMPORARY, UID, Mount
from sessions.wire.places import GUEST, RUN_MODULE

FILES = "/image"
SETTINGS = "/etc/podman.conf"
SYSTEM_LIBRARIES = "/opt/crabfleet/system-libraries"
IN_MEMORY = ["/run", "/dev/shm"]
"""A container's, beyond those of any sandbox."""
# They hold only inside its own user namespace.
POWERS = ["--cap-add", "ALL", "--uid", "0", "--gid", "0"]
ENVIRONMENT = {
    "PATH": SYSTEM_PATH,
    "HOME": "/run",
    "XDG_RUNTIME_DIR": "/run",
    "CONTAINERS_CONF": SETTINGS,
    # As `podman unshare` sets them: it is rootless, and has its namespace already.
    "_CONTAINERS_USERNS_CONFIGURED": "done",
    "_CONTAINERS_ROOTLESS_UID": str(UID),
}
# What a pull needs of the machine's /etc: names, certificates, and registries' mirrors and policy.
ETC_FOR_PULLING = [
    "ca-certificates",
    "containers",
    "hosts",
    "nsswitch.conf",
    "pki",
    "resolv.conf",
    "ssl",
]
RUN_OPTIONS = (
    f"--network=none --no-hosts --hostname={HOSTNAME} --read-only --preserve-fds=1 "
    "--security-opt=no-new-privileges --security-opt=mask=/sys --cap-drop=all "
    "--cap-add=setfcap"  # The guest needs it to stop being the container's root.
)
STDIN_AS_3 = ["/bin/sh", "-c", 'exec "$@" 3<&0 < /dev/null', "sh"]


def python_command(
    bwrap: Path,
    files: Path | None,
    arguments: Sequence[str],
    *,
    mounts: Sequence[Mount] = (),
    scratch: Sequence[str] = (),
    hidden: Sequence[Path] = (),
    directory: str = "/",
) -> list[str]:
    """A command that runs this Python as process 1 of a container, with its stdin as file 3.

    `files` are those of a pulled image. With none, the container is empty.
    """
    python, python_mounts = _python()
    # The runtime makes mount points in the image's files, before it makes them read-only.
    outer = [*_own_mounts(), *([Mount(files, FILES, writable=True)] if files else [])]
    run = [*_podman(), "--root=/run/store", "--storage-driver=vfs", "run", *RUN_OPTIONS.split()]
    for mount in [*python_mounts, *mounts]:
        source = str(mount.source)
        # Podman sees the system already, with the hidden directories covered.
        if mount not in python_mounts or not bubblewrap.is_system_path(mount.source):
            source = f"/mounts/{len(outer)}"
            outer.append(mount._replace(target=source))
        run.append(f"--volume={source}:{mount.target}:{'rw' if mount.writable else 'ro'}")
    run += [f"--tmpfs={target}:exec,notmpcopyup,mode=1777" for target in [*TEMPORARY, *scratch]]
    run += [f"--workdir={directory}", "--rootfs", f"{FILES}/root", *python, "-IS", *arguments]
    return bubblewrap.confined(
        bwrap,
        [*STDIN_AS_3, *run],
        powers=POWERS,
        mounts=outer,
        scratch=["/run", *([] if files else [f"{FILES}/root"])],
        hidden=hidden,
        environment=ENVIRONMENT,
    )


def pull_command(
    bwrap: Path, files: Path, guest: Path, *, certificates: Sequence[Path], hidden: Sequence[Path]
) -> list[str]:
    """A command that runs sessions/guest/pull.py, with the network, and only `files` to write."""
    shared = [*(Path("/etc") / name for name in ETC_FOR_PULLING), *certificates]
    mounts = [Mount(path.resolve(), str(path)) for path in shared if path.exists()]
    return bubblewrap.python_command(
        bwrap,
        ["-c", RUN_MODULE, "pull", FILES, *_podman()],
        powers=[*POWERS, "--share-net"],
        mounts=[*mounts, *_own_mounts(), Mount(guest, GUEST), Mount(files, FILES, writable=True)],
        scratch=["/run"],
        hidden=hidden,
        environment=ENVIRONMENT,
    )


def python_script() -> str:
    """A shell script that runs this Python inside a container, with no library of the image's."""
    return f'#!/bin/sh\nunset LD_PRELOAD\nexec {shlex.join(_python()[0])} "$@"\n'


def _podman() -> list[str]:
    # Its default, crun, refuses machines that have both versions of cgroups.
    runtime = ["--runtime=runc"] if shutil.which("runc", path=SYSTEM_PATH) else []
    return ["podman", "--runroot=/run/state", *runtime]


def _own_mounts() -> list[Mount]:
    return [
        Mount(Path("/sys"), "/sys"),
        Mount(Path(__file__).with_name("containers.conf"), SETTINGS),
    ]


def _python() -> tuple[list[str], list[Mount]]:
    """This interpreter with the machine's own loader and C library, so that any image will do."""
    loader = Path(re.findall(r"/\S*/ld-[^/\s]*\.so\S*", Path("/proc/self/maps").read_text())[0])
    mounts = bubblewrap.python_mounts()
    search = ["--library-path", f"{PYTHON_PREFIX}/lib:{SYSTEM_LIBRARIES}"]
    command = [f"{SYSTEM_LIBRARIES}/{loader.name}", *search, mounts[0].target]
    return command, [*mounts, Mount(loader.parent, SYSTEM_LIBRARIES)]
