"""Opens the screens and the ports, and shares until it is told to stop."""

import asyncio
import logging
import os
from contextlib import AsyncExitStack
from functools import partial
from ipaddress import ip_address
from typing import Any

from relays.connect import account, console, publisher, quic, tailscale, tcp
from relays.connect.certificate import Identity
from relays.connect.door import Door
from relays.connect.errors import CannotShare
from relays.connect.options import MOST_DISPLAYS, Options
from relays.connect.screens import Screen, local_screens
from relays.connect.screens.synthetic import SyntheticScreen
from relays.connect.share import Share

logger = logging.getLogger(__name__)


async def run(options: Options) -> None:
    client = account.client_for(options.server) if options.server else None
    address = _address(options.bind)
    on_tailnet = options.bind == "tailscale"
    door = Door(tailscale.check_peer if on_tailnet else tailscale.check_if_on_tailnet)
    screens = _screens(options)
    share = Share(screens, options.name, door, folder=options.folder, uploads=options.uploads)
    share.set_view_only(options.view_only)
    share.set_audio(options.audio)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(share.close)
        direct = await _listen(stack, share, address, options)
        logger.info("Password: %s", door.password)
        if options.folder:
            logger.info("Shared folder: %s", options.folder)
        console.attend(share)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(share.clipboard.run())]
            if client:
                tasks.append(group.create_task(publisher.publish(client, share, direct)))
            problem = await share.stopped
            for task in tasks:
                task.cancel()
    if problem:
        raise CannotShare(problem)


def _address(bind: str) -> str:
    if bind == "tailscale":
        return tailscale.own_address()
    try:
        return str(ip_address("127.0.0.1" if bind == "localhost" else bind.strip("[]")))
    except ValueError as error:
        raise CannotShare(f"--bind takes an IP address or `tailscale`, not {bind!r}.") from error


def _screens(options: Options) -> list[Screen]:
    if options.test_screen:
        found: list[Screen] = [SyntheticScreen() for _ in range(MOST_DISPLAYS)]
    else:
        found = local_screens()
    if max(options.displays) > len(found):
        raise CannotShare(f"There is no display {max(options.displays)}; there are {len(found)}.")
    return [found[number - 1] for number in options.displays]


async def _listen(
    stack: AsyncExitStack, share: Share, address: str, options: Options
) -> list[dict[str, Any]]:
    """Returns what a Crabfleet server is told about each display's ports."""
    identity = Identity()
    direct: list[dict[str, Any]] = []
    for index, display in enumerate(share.displays):
        serve = partial(share.serve, display)
        port, quic_port = (first and first + index for first in (options.port, options.quic_port))
        try:
            tcp_server = await tcp.listen(address, port, serve)
            stack.callback(tcp_server.close)
            quic_server, quic_port = await quic.listen(address, quic_port, identity, serve)
            stack.callback(quic_server.close)
        except OSError as error:
            raise CannotShare(
                f"Cannot listen on {address}, TCP port {port} and UDP port {quic_port}: "
                f"{os.strerror(error.errno) if error.errno else error}. "
                "See --bind, --port and --quic-port."
            ) from error
        port = tcp_server.sockets[0].getsockname()[1]
        logger.info("%s: %s, VNC port %d, QUIC port %d", display.name, address, port, quic_port)
        reachable = {
            "address": address,
            "port": port,
            "quicPort": quic_port,
            "quicCertHash": identity.pin,
            "webtransport": True,
            "webtransportCertHash": identity.certificate_hash,
        }
        direct.append(reachable if ip_address(address) in tailscale.IPV4 else {"relayOnly": True})
    logger.info("QUIC pin: %s", identity.pin)
    logger.info("Certificate hash: %s", identity.certificate_hash)
    return direct
