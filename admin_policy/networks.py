"""Which addresses a connection made on someone's behalf may go to. Imports no Django."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

NAT64 = ip_network("64:ff9b::/96")
GLOBAL_IPV6 = ip_network("2000::/3")
# Some Python releases call these global: protocol assignments, and tunnels to any IPv4 address.
NOT_GLOBAL = [ip_network(n) for n in ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")]


def may_reach(host: str, allowed_networks: Iterable[str]) -> bool:
    """A name is refused, since it could resolve differently once it has been checked."""
    try:
        address = ip_address(host)
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in NAT64):
        address = IPv4Address(address.packed[-4:])
    if is_within(str(address), allowed_networks):
        return True
    if address.version == 6 and address not in GLOBAL_IPV6:
        return False
    is_special = address.is_multicast or any(address in network for network in NOT_GLOBAL)
    return address.is_global and not is_special


def is_within(host: str, networks: Iterable[str]) -> bool:
    try:
        return any(ip_address(host) in ip_network(each, strict=False) for each in networks)
    except ValueError:
        return False
