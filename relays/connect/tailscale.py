"""Tailscale, through its own command: our address on it, and whose a peer is."""

import asyncio
import json
import shutil
import subprocess
from ipaddress import IPv4Address, ip_address, ip_network
from typing import Any

from relays.connect.errors import CannotShare

IPV4 = ip_network("100.64.0.0/10")
IPV6 = ip_network("fd7a:115c:a1e0::/48")
MAC_APP = "/Applications/Tailscale.app/Contents/MacOS/Tailscale"
NOT_RUNNING = {
    "NeedsLogin": "Tailscale is signed out. Run `tailscale login`.",
    "NeedsMachineAuth": "This machine is waiting for an admin of your tailnet to approve it.",
    "Stopped": "Tailscale is stopped. Run `tailscale up`.",
}


def program() -> str | None:
    return shutil.which("tailscale") or shutil.which(MAC_APP)


def own_address() -> str:
    """The lowest of this machine's IPv4 addresses, so that every run picks the same."""
    status = _ask("status")
    if (state := status.get("BackendState")) != "Running":
        raise CannotShare(NOT_RUNNING.get(str(state), "Tailscale is starting. Try again shortly."))
    addresses = map(ip_address, status["Self"].get("TailscaleIPs") or [])
    usable = [each for each in addresses if isinstance(each, IPv4Address) and each in IPV4]
    if not usable:
        raise CannotShare(
            "This machine has only IPv6 on Tailscale, and direct sharing needs IPv4. "
            "Enable it for your tailnet, or leave out --bind and use the relay."
        )
    return str(min(usable))


async def check_peer(peer: str) -> str | None:
    """Only the devices of this machine's own Tailscale user may try the password."""
    try:
        status, whois = await asyncio.to_thread(lambda: (_ask("status"), _ask("whois", peer)))
        # All tagged machines share one user, which stands for nobody.
        is_own = whois["UserProfile"]["ID"] == status["Self"]["UserID"]
        if is_own and not whois["Node"].get("Tags"):
            return None
    except (CannotShare, KeyError, TypeError):
        return "Tailscale does not know your device."
    return "Only the devices of this machine's Tailscale user may connect."


async def check_if_on_tailnet(peer: str) -> str | None:
    peer = peer.removeprefix("::ffff:") if "." in peer else peer  # UDP on `::` takes IPv4 too.
    on_tailnet = ip_address(peer) in IPV4 or ip_address(peer) in IPV6
    return await check_peer(peer) if on_tailnet and program() else None


def _ask(command: str, *arguments: str) -> dict[str, Any]:
    if not (path := program()):
        raise CannotShare("Tailscale is not installed: there is no `tailscale` command.")
    try:
        result = subprocess.run(
            [path, command, "--json", *arguments], capture_output=True, timeout=10
        )
        return dict(json.loads(result.stdout))
    except (subprocess.TimeoutExpired, ValueError) as error:
        raise CannotShare("Tailscale's service does not answer. Start it, and retry.") from error
