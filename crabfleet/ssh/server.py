"""Listening, with a host key that is kept."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import asyncssh

from admin_policy.datadir import DataDir, write_atomically
from crabfleet.cli.trees import remote_tree
from crabfleet.client.api import Client
from crabfleet.client.endpoints import Endpoint
from crabfleet.client.errors import Failure
from crabfleet.ssh.visitor import Gateway, Limits, Visitor
from sessions.wire import logs

KEEPALIVE_SECONDS = 30
# AsyncSSH's ChaCha20 takes several times as long over a keystroke, and OpenSSH would choose it.
CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]


def new_host_key() -> asyncssh.SSHKey:
    return asyncssh.generate_private_key("ssh-ed25519")


def kept_host_key(chosen: str, data: DataDir) -> asyncssh.SSHKey:
    """The key in the chosen file or else the data directory's, made on first use."""
    try:
        path = Path(chosen) if chosen else data.create().folder("secrets") / "ssh-host-key"
        if not path.exists():
            write_atomically(path, new_host_key().export_private_key())
        return asyncssh.read_private_key(path)
    except (OSError, asyncssh.KeyImportError) as error:
        raise Failure(f"Cannot use the SSH host key {chosen or data.root}: {error}") from error


@asynccontextmanager
async def serving(
    listener: socket.socket, endpoint: Endpoint, host_key: asyncssh.SSHKey, limits: Limits
) -> AsyncIterator[None]:
    async with Client(endpoint) as client:
        gateway = Gateway(client, remote_tree(), limits)
        acceptor = await asyncssh.listen(
            sock=listener,
            config=None,
            server_factory=lambda: Visitor(gateway),
            server_host_keys=[host_key],
            server_version="Crabfleet",
            encryption_algs=CIPHERS,
            compression_algs=None,
            encoding=None,
            line_editor=False,
            agent_forwarding=False,
            gss_host=None,
            max_startups=limits.handshakes,
            per_source_max_startups=limits.handshakes_per_address,
            max_auth_tries=limits.offered_keys + 1,
            keepalive_interval=KEEPALIVE_SECONDS,
        )
        try:
            yield
        finally:
            acceptor.close()
            # Commands are cancelled first, so that each can put its user's terminal back.
            await asyncio.gather(*(visitor.send_away() for visitor in list(gateway.visitors)))


async def serve(listener: socket.socket, endpoint: Endpoint, host_key: asyncssh.SSHKey) -> None:
    """Until cancelled."""
    logs.configure(DataDir.locate())
    async with serving(listener, endpoint, host_key, Limits()):
        await asyncio.Event().wait()
