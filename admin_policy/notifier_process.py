"""The program that sends one notification under guard, and prints the cause if it fails.

An audit hook cannot be removed, so it gets a process of its own. Imports no Django.
"""

import json
import logging
import mimetypes
import os
import re
import socket
import sys
import sysconfig
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from admin_policy.networks import may_reach

SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
STARTING = ("subprocess.Popen", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn")
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Guard:
    """An audit hook. It sees each connection as it is made, after redirects and DNS."""

    def __init__(self, allowed_networks: list[str], ca_bundle: str | None) -> None:
        self.allowed_networks = allowed_networks
        places = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
        self.readable = [Path(place).resolve() for place in (*places, ca_bundle) if place]
        self.refused_address = False

    def __call__(self, event: str, args: tuple[Any, ...]) -> None:
        if event in SENDING and not self._may_send(*args):
            self.refused_address = True
            raise PermissionError("Notifications cannot reach this address.")
        if event.startswith(STARTING):
            raise PermissionError("Notifications cannot start programs.")
        if event == "open" and not self._may_open(args[0], args[2]):
            raise PermissionError("Notifications cannot open files.")

    def _may_send(self, sender: socket.socket, address: Any) -> bool:
        if sender.family not in (socket.AF_INET, socket.AF_INET6):
            return False
        # With no address, the socket is one that was checked when it connected.
        return address is None or may_reach(str(address[0]), self.allowed_networks)

    def _may_open(self, path: Any, flags: int) -> bool:
        if isinstance(path, int) or flags & WRITING:
            return False
        # Installers may link packages in from a cache, so only the folder is resolved.
        given = Path(os.fsdecode(path))
        candidates = (given.resolve(), given.parent.resolve() / given.name)
        return any(each.is_relative_to(place) for each in candidates for place in self.readable)


def deliver(url: str, title: str, body: str, networks: list[str]) -> str:
    import apprise

    if bundle := os.environ.get("SSL_CERT_FILE"):
        os.environ["REQUESTS_CA_BUNDLE"] = bundle
    mimetypes.init()  # Reads the system's tables, which the guard would refuse later.
    log = StringIO()
    logging.basicConfig(stream=log, level=logging.WARNING)
    guard = Guard(networks, bundle)
    sys.addaudithook(guard)

    sender = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    service = apprise.Apprise.instantiate(url, asset=sender.asset)
    if service is not None:
        service.optional = False  # Or a failure would count as delivered.
        sender.add(service)
        if sender.notify(body=body or title, title=title, body_format=apprise.NotifyFormat.TEXT):
            return ""
    if guard.refused_address:
        return "The address is private or local, and no owner has allowed its network."
    # Apprise's own messages can quote tokens, so only the status is taken from them.
    if status := re.search(r"error=([1-5]\d\d)\b", log.getvalue()):
        return f"The service answered with HTTP status {status[1]}."
    return "The service could not be reached, or did not accept the message."


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        cause = deliver(**json.load(sys.stdin))
    print(cause)
