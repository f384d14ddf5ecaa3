"""Starting a keeper, exactly one for a session."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from admin_policy.datadir import DataDir
from sessions.host.paths import SessionFiles
from sessions.wire import unix
from sessions.wire.packets import memory_file

NETWORK_VARIABLES = {"HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}


def launch_keeper(data: DataDir, session_id: str, bwrap: Path) -> subprocess.Popen[bytes] | None:
    """Start the session's keeper, unless one is alive.

    The lock is taken here and inherited, so there is no moment at which a keeper exists and a
    later host could fail to see it.
    """
    files = SessionFiles(data, session_id)
    lock = unix.try_lock(files.lock)
    if lock is None:
        return None
    try:
        with (
            unix.listen(files.viewers_socket) as viewers,
            unix.listen(files.control_socket, socket.SOCK_SEQPACKET) as control,
            files.log.open("ab") as log,
            memory_file(json.dumps(_network_settings()).encode()) as settings,
        ):
            sockets = [viewers.fileno(), control.fileno()]
            arguments = [data.root, session_id, bwrap, lock, *sockets]
            return subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "sessions.host.keeper"]
                + [str(argument) for argument in arguments],
                env={},
                cwd="/",
                stdin=settings,
                stdout=log,
                stderr=log,
                pass_fds=[lock, *sockets],
                start_new_session=True,
            )
    finally:
        os.close(lock)


def _network_settings() -> dict[str, str]:
    """For pulling an image. A proxy's address may hold a password, so they go by stdin."""
    return {name: value for name, value in os.environ.items() if name.upper() in NETWORK_VARIABLES}
