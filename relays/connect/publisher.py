"""Registers each display with a Crabfleet server, and keeps a relay socket open for it."""

import asyncio
import logging
import re
import uuid
import zlib
from contextlib import suppress
from json import JSONDecodeError
from typing import Any

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from relays.connect import account
from relays.connect.channel import Channel
from relays.connect.display import Display
from relays.connect.errors import CannotShare
from relays.connect.share import Share

LONGEST_MESSAGE = 256 * 1024
FIRST_RETRY_SECONDS, SLOWEST_RETRY_SECONDS = 1, 30
NEXT_VIEWER_SECONDS = 0.1  # A page that was reloaded is already waiting.
OWNERSHIP = "X-Crabfleet-Ownership-Token"

logger = logging.getLogger(__name__)


class RelayChannel(Channel):
    def __init__(self, socket: ClientConnection) -> None:
        super().__init__("relay", "Your browser")
        self._socket = socket
        self._sending = asyncio.Lock()

    async def send(self, message: bytes) -> None:
        try:
            async with self._sending:
                for start in range(0, len(message), LONGEST_MESSAGE):
                    await self._socket.send(message[start : start + LONGEST_MESSAGE])
        except ConnectionClosed as error:
            raise ConnectionResetError from error

    async def _receive(self) -> bytes:
        try:
            return await self._socket.recv(decode=False)
        except ConnectionClosed:
            return b""


class ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # Following one would hand the ownership token to another address.


def host_id_for(name: str) -> str:
    """Names that differ only in what an id cannot hold must not replace each other."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:67].strip("-")
    if plain == name.lower().replace(" ", "-"):
        return plain
    return f"{plain or 'desktop'}-{zlib.crc32(name.lower().encode()):08x}"


async def publish(client: httpx.AsyncClient, share: Share, direct: list[dict[str, Any]]) -> None:
    """`direct` holds, for each display, what the server is told about reaching it."""
    name = share.displays[0].name
    host_id = host_id_for(name)
    try:
        async with client:
            await account.sign_in(client, name)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(account.keep_signed_in(client))
                for index, (display, fields) in enumerate(zip(share.displays, direct, strict=True)):
                    suffix = f"-d{index + 1}" if index else ""
                    tasks.create_task(_publish(client, share, display, host_id + suffix, fields))
    except* httpx.HTTPError as errors:
        problem = str(errors.exceptions[0]).partition("\n")[0] or "it does not answer"
        share.stop(f"Cannot publish to {client.base_url}: {problem}")
    except* (KeyError, JSONDecodeError):
        share.stop(f"{client.base_url} does not answer as a Crabfleet server does.")
    except* CannotShare as errors:
        share.stop(str(errors.exceptions[0]))


async def _publish(
    client: httpx.AsyncClient, share: Share, display: Display, host_id: str, fields: dict[str, Any]
) -> None:
    path = f"{account.CONNECTOR}/desktop-hosts/{host_id}"
    publication = {"X-Crabfleet-Publication-ID": str(uuid.uuid4())}
    response = await client.put(path, json={"name": display.name, **fields}, headers=publication)
    ownership = {OWNERSHIP: response.raise_for_status().json()["ownershipToken"]}
    logger.info("%s is on your fleet page at %s", display.name, client.base_url)
    relay = client.build_request("GET", f"api/desktop-hosts/{host_id}/relay/host").url
    try:
        await _stay_on_relay(str(relay).replace("http", "ws", 1), ownership, share, display)
    finally:
        with suppress(httpx.HTTPError):
            await client.delete(path, headers=ownership, timeout=3)


async def _stay_on_relay(
    url: str, ownership: dict[str, str], share: Share, display: Display
) -> None:
    """One socket carries one session, so each viewer is followed by a new one."""
    pause = FIRST_RETRY_SECONDS
    while True:
        try:
            async with ConnectWithoutRedirects(
                url, additional_headers=ownership, compression=None
            ) as socket:
                await share.serve(display, RelayChannel(socket), relayed=True)
            pause = FIRST_RETRY_SECONDS
            await asyncio.sleep(NEXT_VIEWER_SECONDS)
        except (OSError, WebSocketException) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code in (401, 403):
                raise CannotShare(
                    f"{display.name} was removed from your fleet, or another share took its name."
                ) from error
            logger.warning("The relay is unreachable (%s). Trying again in %d s.", error, pause)
            await asyncio.sleep(pause)
            pause = min(pause * 2, SLOWEST_RETRY_SECONDS)
