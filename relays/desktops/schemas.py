import re
from typing import Annotated, Self

from pydantic import Field, StrictBool

from admin_policy.errors import BadInput
from admin_policy.json_api import Shape, Time
from admin_policy.models import User
from admin_policy.networks import is_within
from admin_policy.schemas import PublicDeploymentOut
from relays.models import DesktopHost
from sessions.fleet_schemas import FleetOut
from sessions.models import Session

TAILNET = "100.64.0.0/10"
MAX_NAME_BYTES = 100
NOT_IN_NAMES = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

Port = Annotated[int, Field(strict=True, ge=1, le=65535)]
Sha256 = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{43}$")]


class HostIn(Shape):
    name: str = ""
    address: str | None = None
    port: Port | None = None
    quic_port: Port | None = None
    quic_cert_hash: Sha256 | None = None
    webtransport: StrictBool | None = None
    webtransport_cert_hash: Sha256 | None = None
    """Of the whole certificate. Browsers cannot pin a key."""
    relay_only: StrictBool | None = None

    def cleaned(self) -> dict[str, object]:
        name, address = self.name.strip(), (self.address or "").strip()
        if NOT_IN_NAMES.search(name) or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
            raise BadInput(f"name must have 1 to {MAX_NAME_BYTES} bytes, and no control characters")
        if (address or not self.relay_only) and not is_within(address, [TAILNET]):
            raise BadInput(f"address must be an IPv4 address in {TAILNET}")
        if address and not self.port:
            raise BadInput("port is required")
        return {
            "name": name,
            "address": address,
            "port": self.port or 0,
            "quic_port": self.quic_port,
            "quic_cert_hash": self.quic_cert_hash or "",
            "webtransport": bool(self.webtransport),
            "webtransport_cert_hash": self.webtransport_cert_hash or "",
            "relay_only": bool(self.relay_only),
        }


class HostOut(Shape):
    id: str
    owner: str
    name: str
    address: str
    port: int
    quic_port: int | None
    quic_cert_hash: str | None
    webtransport: bool
    relay_capable: bool
    relay_only: bool
    online: bool
    created_at: Time
    updated_at: Time

    @classmethod
    def of(cls, host: DesktopHost) -> Self:
        return cls(
            id=host.key,
            owner=host.owner.actor,
            name=host.name,
            address=host.address,
            port=host.port,
            quic_port=host.quic_port,
            quic_cert_hash=host.quic_cert_hash or None,
            webtransport=host.webtransport,
            relay_capable=bool(host.token_digest),
            relay_only=host.relay_only,
            online=host.is_online,
            created_at=host.created_at,
            updated_at=host.updated_at,
        )


class WholeFleetOut(FleetOut):
    desktop_hosts: list[HostOut] = []

    @classmethod
    def of(cls, listed: list[Session], user: User, deployment: PublicDeploymentOut) -> Self:
        fleet = super().of(listed, user, deployment)
        if not user.agent_of:
            fleet.desktop_hosts = [HostOut.of(host) for host in user.desktop_hosts.all()]
        return fleet
