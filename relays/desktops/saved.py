"""Saved desktops, and the address ranges within which this server will reach one."""

import socket
from ipaddress import IPv4Network, ip_address

import psutil
from django.db import transaction

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Forbidden, NotFound, TooMany, Unavailable
from admin_policy.inputs import clean_line
from admin_policy.models import User
from admin_policy.networks import is_within
from relays.desktops.addresses import (
    VNC_PORT,
    WAKE_PORT,
    Endpoint,
    parse_endpoint,
    parse_mac,
    parse_vnc_address,
)
from relays.desktops.changes import announce_change
from relays.models import DesktopRange, SavedDesktop

MAX_SAVED = 200
MAX_ADDRESS = 270
NO_RANGES = "an owner has to allow an address range in Admin first"


def access_saved(user: User, pk: int) -> SavedDesktop:
    if desktop := user.saved_desktops.filter(pk=pk).first():
        return desktop
    raise NotFound("saved desktop not found")


def allowed_ranges() -> list[str]:
    return list(DesktopRange.objects.values_list("network", flat=True))


def resolve(endpoint: Endpoint, ranges: list[str]) -> list[Endpoint]:
    """Its allowed IP addresses. Use those, since a name may resolve differently next time."""
    if not ranges:
        raise Forbidden(NO_RANGES)
    try:
        found = socket.getaddrinfo(*endpoint, type=socket.SOCK_STREAM)
    except OSError:
        raise Unavailable(f"the server cannot find {endpoint.host}") from None
    hosts = dict.fromkeys(str(address[0]).removeprefix("::ffff:") for *_, address in found)
    if allowed := [Endpoint(host, endpoint.port) for host in hosts if is_within(host, ranges)]:
        return allowed
    raise Forbidden(f"{endpoint.host} is outside the address ranges that an owner has allowed")


def endpoint_of(desktop: SavedDesktop) -> Endpoint:
    return parse_endpoint(desktop.address, VNC_PORT)


def save_desktop(
    desktop: SavedDesktop,
    *,
    name: str,
    address: str,
    mac: str,
    wake_address: str,
    wakes_when_opened: bool,
    actor: User,
) -> None:
    endpoint = parse_vnc_address(clean_line(address, "address", MAX_ADDRESS, required=True))
    wake_address = clean_line(wake_address, "wake address", MAX_ADDRESS)
    wake_at = parse_endpoint(wake_address, WAKE_PORT) if wake_address else None
    if (wakes_when_opened or wake_at) and not mac.strip():
        raise BadInput("waking a machine needs its MAC address")
    desktop.owner, desktop.address = actor, str(endpoint)
    desktop.name = clean_line(name, "name", 100) or endpoint.host[:100]
    desktop.mac = mac.strip() and parse_mac(mac)
    desktop.wake_address, desktop.wakes_when_opened = str(wake_at or ""), wakes_when_opened
    for each in filter(None, (endpoint, wake_at)):
        resolve(each, allowed_ranges())
    with transaction.atomic():  # Only now: finding a name can take seconds.
        if desktop.pk is None and actor.saved_desktops.count() >= MAX_SAVED:
            raise TooMany(f"you already have {MAX_SAVED} saved desktops; remove one first")
        desktop.save()
        record_audit("desktop.saved", actor=actor, target=desktop)
        announce_change(actor)


@transaction.atomic
def forget_desktop(desktop: SavedDesktop, *, actor: User) -> None:
    record_audit("desktop.forgotten", actor=actor, target=desktop)
    desktop.delete()
    announce_change(actor)


def wake(desktop: SavedDesktop, *, actor: User) -> None:
    if not desktop.mac:
        raise BadInput("waking a machine needs its MAC address")
    packet = b"\xff" * 6 + bytes.fromhex(desktop.mac.replace(":", "")) * 16
    target = wake_target(desktop)
    family = socket.AF_INET6 if ":" in target.host else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            sender.sendto(packet, target)
    except OSError as error:
        raise Unavailable(f"the wake packet could not be sent: {error.strerror}") from error
    record_audit("desktop.woken", actor=actor, target=desktop, detail=str(target))


def wake_target(desktop: SavedDesktop) -> Endpoint:
    """A sleeping machine answers no ARP, so on our own subnets the packet is broadcast."""
    if desktop.wake_address:
        return resolve(parse_endpoint(desktop.wake_address, WAKE_PORT), allowed_ranges())[0]
    addresses = resolve(endpoint_of(desktop), allowed_ranges())
    broadcasts = (
        str(subnet.broadcast_address)
        for subnet in _own_subnets()
        for address in addresses
        if ip_address(address.host) in subnet
    )
    return Endpoint(next(broadcasts, addresses[0].host), WAKE_PORT)


@transaction.atomic
def allow_range(allowed: DesktopRange, *, actor: User) -> None:
    allowed.save()
    record_audit("desktop_range.allowed", actor=actor, target=allowed)
    feed.announce(feed.ACCESS)


@transaction.atomic
def withdraw_range(allowed: DesktopRange, *, actor: User) -> None:
    record_audit("desktop_range.withdrawn", actor=actor, target=allowed)
    allowed.delete()
    feed.announce(feed.ACCESS)


def _own_subnets() -> list[IPv4Network]:
    return [
        IPv4Network(f"{own.address}/{own.netmask}", strict=False)
        for addresses in psutil.net_if_addrs().values()
        for own in addresses
        if own.family == socket.AF_INET and own.broadcast
    ]
