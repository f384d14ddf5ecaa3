"""The built-in checks. They run unasked, so they start nothing and dial only loopback ports."""

import os
import socket
import time
from contextlib import suppress

from sessions.manifests.replies import Check, Health
from sessions.manifests.shapes import Dependency, Repo

THIS_MACHINE = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0")
CONNECT_SECONDS = 0.2


def check_health(repo: Repo) -> Health:
    there = os.path.isdir(repo.path)  # noqa: PTH112 (Path.is_dir raises where access is denied)
    checks = [Check("folder", "folder", there, True, "present" if there else "missing")]
    if repo.problems:
        checks.append(Check("manifest", "manifest", False, False, str(repo.problems[0])))
    elif repo.manifests:
        checks.append(Check("manifest", "manifest", True, False, ", ".join(repo.manifests)))
    if repo.port:
        checks.append(_port_check("port", "port", repo.port, required=True))
    checks += map(_dependency_check, repo.depends_on)
    failed = [check.required for check in checks if check.ok is False]
    state = "unhealthy" if any(failed) else "degraded" if failed else "healthy"
    return Health(state, checks, time.time())


def _dependency_check(needed: Dependency) -> Check:
    if needed.port and needed.host in THIS_MACHINE:
        return _port_check(needed.service, "dependency", needed.port, needed.required)
    reason = "it is on another machine" if needed.port else "it has no port"
    return Check(needed.service, "dependency", None, needed.required, f"not checked: {reason}")


def _port_check(name: str, kind: str, port: int, required: bool) -> Check:
    is_open = _accepts(socket.AF_INET, "127.0.0.1", port) or _accepts(socket.AF_INET6, "::1", port)
    return Check(name, kind, is_open, required, f"port {port} is {'open' if is_open else 'closed'}")


def _accepts(family: socket.AddressFamily, address: str, port: int) -> bool:
    with suppress(OSError), socket.socket(family) as probe:
        probe.settimeout(CONNECT_SECONDS)
        probe.connect((address, port))
        return True
    return False
