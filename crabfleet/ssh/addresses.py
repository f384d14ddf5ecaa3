"""Where the gateway listens. `crabfleet up` binds the port itself, without loading AsyncSSH."""

import re
import socket

from crabfleet.client.errors import Failure, Misuse

VARIABLE, DEFAULT, OFF = "CRABFLEET_SSH_ADDR", "127.0.0.1:2222", "off"


def listen(address: str) -> socket.socket:
    """`host:port`, or `:port` for every interface."""
    parts = re.fullmatch(r"(\[[\w:.%]+\]|[\w.-]*):(\d{1,5})", address.strip(), re.ASCII)
    if not parts or int(parts[2]) > 0xFFFF:
        raise Misuse(f"{VARIABLE} must be host:port, such as {DEFAULT}, or {OFF}.")
    host, port = parts[1].strip("[]"), int(parts[2])
    is_dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=is_dual)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise Failure(f"The SSH gateway cannot listen at {address}: {cause}.") from error


def link_command(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"ssh -p {port} link@{'localhost' if host in ('::', '0.0.0.0') else host}"
