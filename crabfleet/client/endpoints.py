"""Which server to call, and as whom."""

import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from admin_policy.datadir import DATA_DIR_VARIABLE, DataDir
from admin_policy.origins import is_loopback, origin_of
from crabfleet.client.errors import Failure, Misuse, NoCredential, NotAllowed
from crabfleet.client.logins import Logins
from sessions.wire import places

PERSON, SSH_KEY, AGENT = "/api", "/api/ssh", "/api/agent"
FINGERPRINT_HEADER, SESSION_HEADER = "X-Crabfleet-SSH-Fingerprint", "X-Crabfleet-Session-ID"
NO_SERVER = (
    "No server is set. Sign in to one with `crabfleet login URL`, "
    "or start one here with `crabfleet up`."
)


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(default="", repr=False)
    fingerprint: str = ""
    agent_id: str = ""
    socket: Path | None = None
    """On the server's own machine, calls go through this, and `url` is only for links."""

    def __post_init__(self) -> None:
        for value in (self.token, self.fingerprint, self.agent_id):
            if not (value.isascii() and value.isprintable()):
                raise Misuse("A token, fingerprint or session id must be one line of ASCII.")

    @classmethod
    def local(cls, data: DataDir) -> Self | None:
        """None if no server has ever run on that directory."""
        run = data.root / "run"
        try:
            return cls((run / "url").read_text(), data.local_token(), socket=run / "web.sock")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise NotAllowed(f"Cannot use {data.root}: {error.strerror}.") from error

    @property
    def prefix(self) -> str:
        return SSH_KEY if self.fingerprint else AGENT if self.agent_id else PERSON

    @property
    def headers(self) -> dict[str, str]:
        headers = {
            "Authorization": self.token and f"Bearer {self.token}",
            FINGERPRINT_HEADER: self.fingerprint,
            SESSION_HEADER: self.agent_id,
        }
        return {name: value for name, value in headers.items() if value}


@dataclass
class Choices:
    """What the flags said. The environment fills in the rest."""

    api: str = ""
    token: str = ""
    fingerprint: str = ""
    agent_token: str = ""
    agent_id: str = ""
    ssh_host: str = ""
    data_dir: str = ""

    @property
    def data(self) -> DataDir:
        return DataDir.locate(Path(self.data_dir) if self.data_dir else None)

    @property
    def url(self) -> str:
        address = self.api or ("" if self.data_dir else variable("CRABFLEET_API_URL"))
        return address and clean_url(address)

    @property
    def gateway(self) -> str:
        return self.ssh_host or variable("CRABFLEET_SSH_HOST")

    def server(self) -> Endpoint | None:
        """With a person's own credential for it, if this machine has one."""
        if self.data_dir and not self.api:
            return Endpoint.local(self.data)
        if self.ssh_host and not self.api:
            return None
        logins = Logins.load()
        url = self.url or ("" if variable(DATA_DIR_VARIABLE) else logins.latest)
        if url in logins.tokens:
            return Endpoint(url, logins.tokens[url])
        local = Endpoint.local(self.data)
        return local if not url or (local and local.url == url) else Endpoint(url)

    def endpoint(self) -> Endpoint:
        if self.data_dir and not (self.api or self.token or self.agent_token):
            if local := Endpoint.local(self.data):
                return local
            raise Failure(f"Crabfleet has never run on {self.data.root}. Run `crabfleet up`.")
        fingerprint = self.fingerprint or variable("CRABFLEET_SSH_FINGERPRINT")
        gateway_token = self.token or variable("CRABFLEET_SSH_GATEWAY_TOKEN")
        agent_id = self.agent_id or variable("CRABFLEET_SESSION_ID")
        agent_token = self.agent_token or variable("CRABFLEET_AGENT_TOKEN")
        if fingerprint and gateway_token:
            return replace(self._bare(), token=gateway_token, fingerprint=fingerprint)
        if agent_id and agent_token:
            return replace(self._bare(), token=agent_token, agent_id=agent_id)
        # Half a pair must not fall through to a credential that can do more.
        if self.fingerprint or self.agent_id or self.agent_token:
            raise Misuse("--fingerprint goes with --token, and --agent-id with --agent-token.")
        if token := self.token or self._token_in_environment():
            return replace(self._bare(), token=token)
        if sys.executable == places.CLIENT_PYTHON and self.url in ("", places.GATEWAY):
            # Agents keep variables from their MCP servers. The gateway knows which session calls.
            return Endpoint(places.GATEWAY, places.PLACEHOLDER, agent_id=places.PLACEHOLDER)
        server = self.server()
        if server is None:
            raise NoCredential(NO_SERVER)
        if not server.token:
            raise NoCredential(f"You are not signed in. Run `crabfleet login {server.url}`.")
        return server

    def _token_in_environment(self) -> str:
        """Beside CRABFLEET_API_URL it is that server's, and is kept from any other."""
        token, own = variable("CRABFLEET_TOKEN"), variable("CRABFLEET_API_URL")
        return "" if token and own and clean_url(own) != self.url else token

    def _bare(self) -> Endpoint:
        """A token that was given goes to an address that was given, or stays on this machine."""
        if server := Endpoint(self.url) if self.url else Endpoint.local(self.data):
            return server
        raise Misuse("Say which server the token is for, with --api or CRABFLEET_API_URL.")


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def clean_url(address: str) -> str:
    url = address.strip()
    if "://" not in url:
        url = f"http://{url}" if is_loopback(f"http://{url}") else f"https://{url}"
    if not (origin := origin_of(url)) or not url.isprintable() or " " in url:
        raise Misuse(f"“{address}” is not a server's address, such as https://fleet.example.")
    if origin.startswith("http:") and not is_loopback(origin):
        raise Misuse(f"{origin} would carry your token unencrypted. Use its https address.")
    return origin + urlsplit(url).path.rstrip("/")
