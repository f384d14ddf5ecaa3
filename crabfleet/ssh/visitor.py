"""One SSH connection: whose key it has proved, and the commands that it runs."""

import asyncio
import logging
import shlex
from dataclasses import dataclass, field, replace

import asyncssh
from typer._click import Command

from admin_policy.errors import TooMany
from admin_policy.rates import Rate
from crabfleet.cli.calls import Invocation
from crabfleet.cli.running import explain, run_remotely
from crabfleet.client import Json
from crabfleet.client.api import Client
from crabfleet.client.errors import Failure, Misuse
from crabfleet.ssh.channel import Channel

logger = logging.getLogger(__name__)

LINKING_NAMES = ("link", "onboard")
FAILED, MISUSED = 1, 2
MAX_COMMAND = 128 * 1024  # Linux lets no argument of `ssh` be longer.


@dataclass(frozen=True)
class Limits:
    handshake_seconds: float = 15
    authentication_seconds: float = 15
    idle_seconds: float = 30
    handshakes: int = 64
    handshakes_per_address: int = 32
    connections: int = 256
    arrivals_per_second: float = 10
    arrivals_at_once: int = 1000
    channels: int = 8
    offered_keys: int = 32


@dataclass
class Gateway:
    client: Client
    """It has the gateway's token, and no key."""
    commands: Command
    limits: Limits = field(default_factory=Limits)
    visitors: set["Visitor"] = field(default_factory=set)

    def __post_init__(self) -> None:
        rate, burst = self.limits.arrivals_per_second, self.limits.arrivals_at_once
        self._arrivals = Rate("connections", per_second=rate, burst=burst)

    def has_room_for(self, address: str) -> bool:
        try:
            self._arrivals.spend(address)
        except TooMany:
            return False
        return len(self.visitors) < self.limits.connections


class Visitor(asyncssh.SSHServer):
    _connection: asyncssh.SSHServerConnection
    address: str

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._limits = gateway, gateway.limits
        self.key: asyncssh.SSHKey | None = None
        """Set only once the client has signed with it."""
        self._offered: asyncssh.SSHKey | None = None
        self._offers = 0
        self._is_linking = self._has_begun = False
        self._channels: set[Channel] = set()
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self.address = conn.get_extra_info("peername", [""])[0].removeprefix("::ffff:")
        if not self._gateway.has_room_for(self.address):
            conn.abort()
            return
        self._gateway.visitors.add(self)
        self._hang_up_in(self._limits.handshake_seconds)

    def connection_lost(self, exc: Exception | None) -> None:
        self._gateway.visitors.discard(self)
        self._hang_up_in(None)

    def begin_auth(self, username: str) -> bool:
        if not self._has_begun:  # Another user name buys no more time.
            self._has_begun = True
            self._hang_up_in(self._limits.authentication_seconds)
        return True

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """This is also asked about keys that are only offered, so it may change nothing."""
        self._offers += 1
        if self._offers > self._limits.offered_keys:
            self._connection.abort()
            return False
        is_linking = username.lower() in LINKING_NAMES
        try:
            if not (is_linking or (await self._ask_about(key))["authorized"]):
                return False
        except Failure as failure:
            logger.warning("A key could not be checked: %s", failure)
            return False
        # AsyncSSH checks the signature next, with no other request in between.
        self._offered, self._is_linking = key, is_linking
        return True

    def auth_completed(self) -> None:
        self.key = self._offered
        self._hang_up_in(self._limits.idle_seconds)

    def session_requested(self) -> Channel | bool:
        if len(self._channels) >= self._limits.channels:
            return False
        self._channels.add(channel := Channel(self._serve, self._note_closed))
        return channel

    async def send_away(self) -> None:
        if running := [channel.task for channel in self._channels if channel.task]:
            for task in running:
                task.cancel()
            await asyncio.wait(running)
        self._connection.close()

    def _note_closed(self, channel: Channel) -> None:
        self._channels.discard(channel)
        is_idle = not any(each.task for each in self._channels)
        if channel.task and is_idle and self in self._gateway.visitors:
            self._hang_up_in(self._limits.idle_seconds)

    def _hang_up_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._connection.close)

    async def _serve(self, channel: Channel) -> int:
        assert self.key
        self._hang_up_in(None)
        endpoint = replace(self._gateway.client.endpoint, fingerprint=self.key.get_fingerprint())
        invocation = Invocation(channel, endpoint)
        try:
            if self._is_linking:
                await self._offer_link(channel, self.key)
                return FAILED
            words = _split(channel.command_line)
            status = await run_remotely(self._gateway.commands, words, invocation)
        except Failure as failure:
            status = explain(failure, invocation)
        except Exception:
            logger.exception("A command broke")
            channel.warn("error: the gateway broke. Its log has the cause.")
            status = FAILED
        return status if status <= MISUSED else FAILED  # The original's clients know no others.

    async def _offer_link(self, channel: Channel, key: asyncssh.SSHKey) -> None:
        label = f"{key.get_algorithm()} from {self.address}"
        link = await self._ask_about(key, createLink=True, label=label, remoteIp=self.address)
        channel.say(f"fingerprint: {key.get_fingerprint()}\nlink: {link['linkUrl']}")
        channel.say("Open the link within 5 minutes, then connect again under any other name.")

    async def _ask_about(self, key: asyncssh.SSHKey, **more: object) -> Json:
        line = key.export_public_key().decode().strip()
        facts = {"fingerprint": key.get_fingerprint(), "publicKey": line, **more}
        return await self._gateway.client.call("POST", "/api/ssh/auth", facts)


def _split(command_line: str) -> list[str]:
    if len(command_line) > MAX_COMMAND:
        raise Misuse(
            f"The command is longer than the limit of {MAX_COMMAND:,} characters. "
            "Send long text on standard input."
        )
    try:
        return shlex.split(command_line)
    except ValueError as error:
        raise Misuse(f"{error}. Quote the command as you would for a shell.") from error
