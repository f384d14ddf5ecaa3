"""A machine's addresses, as people write them."""

import re
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from admin_policy.errors import BadInput
from admin_policy.text import one_line

VNC_PORT, WAKE_PORT = 5900, 9
LAST_DISPLAY = 99
HOST_NAME = re.compile(r"(?=.{1,253}$)(?:[a-z0-9_-]{1,63}\.)*[a-z_][a-z0-9_-]{0,62}\.?")


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_vnc_address(text: str) -> Endpoint:
    """As VNC viewers read it: `host:1` is display 1, and `host::5901` is the same."""
    address = text.strip().lower().removeprefix("vnc://").rstrip("/")
    # What comes before the two colons must not be the start of an IPv6 address.
    address = re.sub(r"^([^:]*[.g-z][^:]*|\[.*\])::(?=\d+$)", r"\1:", address)
    host, port = _split(address, VNC_PORT)
    return Endpoint(host, VNC_PORT + port if port <= LAST_DISPLAY else port)


def parse_endpoint(text: str, usual_port: int) -> Endpoint:
    endpoint = _split(text.strip().lower(), usual_port)
    if not endpoint.port:
        raise BadInput("a port is a number from 1 to 65535")
    return endpoint


def parse_mac(text: str) -> str:
    groups = re.split(r"[\s:.-]+", text.strip().lower())
    # Some systems print each of the six bytes without its leading zero.
    digits = "".join(group.zfill(2) if len(groups) == 6 and group else group for group in groups)
    if not re.fullmatch(r"[0-9a-f]{12}", digits):
        raise BadInput(f"“{one_line(text, 40)}” is not a MAC address, such as 3c:22:fb:01:02:03")
    return bytes.fromhex(digits).hex(":")


def _split(text: str, usual_port: int) -> Endpoint:
    if "@" in text:
        raise BadInput("leave the user name and password out of the address; the viewer asks")
    is_bare_ipv6 = text.count(":") > 1 and not text.startswith("[")
    try:
        url = urlsplit(f"//[{text}]" if is_bare_ipv6 else f"//{text}")
        if url.path or url.query or url.fragment or "%" in text:
            raise ValueError(text)
        return Endpoint(_host(url.hostname or ""), usual_port if url.port is None else url.port)
    except ValueError:
        problem = f"“{one_line(text, 60)}” is not a host name or IP address, with an optional port"
        raise BadInput(problem) from None


def _host(text: str) -> str:
    if HOST_NAME.fullmatch(text):
        return text
    address = ip_address(text)
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)
