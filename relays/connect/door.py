"""The RFB handshake: who comes in."""

import asyncio
import re
import struct
import time
from collections.abc import Awaitable, Callable

from relays.connect import passwords
from relays.connect.channel import Channel
from relays.rfb.host_messages import with_length
from relays.rfb.protocol import VERSION, ProtocolError, Security

DIRECT_SECONDS = 120  # Viewers ask for the password only once they are connected.
RELAY_SECONDS = 30
MOST_WAITING_PER_PEER = 16
CHECKS = {Security.VNC: passwords.check_vnc, Security.ARD: passwords.check_ard}
LOCKED_OUT = "Too many wrong passwords. Try again in a minute."

PeerCheck = Callable[[str], Awaitable[str | None]]  # Gives the reason to refuse an address.


class Refused(Exception):
    pass


class Door:
    def __init__(self, check_peer: PeerCheck) -> None:
        self.password = passwords.fresh_password()
        self._check_peer = check_peer
        self._attempts = passwords.Attempts()
        self._waiting: list[str] = []

    async def admit(
        self, channel: Channel, take_seat: Callable[[], str | None], *, relayed: bool
    ) -> float:
        """Shake hands up to ClientInit, and return how long a round trip took.

        The relay has checked who its viewer is. `take_seat` gives a reason if there is none.
        """
        if self._waiting.count(channel.peer) >= MOST_WAITING_PER_PEER:
            raise Refused("Too many connections are waiting.")
        self._waiting.append(channel.peer)
        try:
            await channel.send(VERSION)
            if relayed:
                await channel.wait_for_data()
            async with asyncio.timeout(RELAY_SECONDS if relayed else DIRECT_SECONDS):
                return await self._negotiate(channel, take_seat, relayed)
        finally:
            self._waiting.remove(channel.peer)

    async def _negotiate(
        self, channel: Channel, take_seat: Callable[[], str | None], relayed: bool
    ) -> float:
        version = re.fullmatch(rb"RFB 003\.(\d{3})\n", await channel.read_exactly(12))
        if not version:
            raise ProtocolError("That is not a VNC viewer.")
        minor = int(version[1])
        chooses = minor >= 7  # Before 3.7 the server names one security type.
        if reason := None if relayed else await self._objection(channel.peer):
            await channel.send(bytes(1 if chooses else 4) + with_length(reason.encode()))
            raise Refused(reason)

        offered = [Security.NONE] if relayed else list(CHECKS)
        if chooses:
            await channel.send(bytes([len(offered), *offered]))
            (choice,) = await channel.read_exactly(1)
        else:
            await channel.send(struct.pack(">I", choice := offered[0]))
        if choice not in offered:
            reason = "That security type was not offered."
        elif not relayed:
            reason = await self._check_password(channel, Security(choice))
        if reason := reason or take_seat():
            explanation = with_length(reason.encode()) if minor >= 8 else b""
            await channel.send(struct.pack(">I", 1) + explanation)
            raise Refused(reason)

        began = time.monotonic()
        if minor >= 8 or not relayed:
            await channel.send(struct.pack(">I", 0))
        await channel.read_exactly(1)  # Whether it wants to share. Every viewer does.
        return time.monotonic() - began

    async def _objection(self, peer: str) -> str | None:
        return LOCKED_OUT if self._attempts.exhausted(peer) else await self._check_peer(peer)

    async def _check_password(self, channel: Channel, security: Security) -> str | None:
        right = await CHECKS[security](channel, self.password)
        # Looked at again, or connections opened together would each get a guess.
        if self._attempts.exhausted(channel.peer):
            return LOCKED_OUT
        if not right:
            self._attempts.failed(channel.peer)
            return "Wrong password."
        return None
