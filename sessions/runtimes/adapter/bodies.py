"""An adapter's description of a workspace, in any of the spellings that the contract allows."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic.alias_generators import to_snake

from sessions.models import Status
from sessions.runtimes.base import CAPABILITIES
from sessions.runtimes.config import is_secure

ABSENT: Any = object()
STATUSES = {
    **{status.value: status for status in Status if status != Status.PENDING_ADAPTER},
    **dict.fromkeys(["pending", "creating", "starting"], Status.PROVISIONING),
    **dict.fromkeys(["running", "healthy"], Status.READY),
    **dict.fromkeys(["deleted", "released"], Status.STOPPED),
    "deleting": Status.STOPPING,
    "error": Status.FAILED,
}
SCREEN = ("vnc", "desktop")
# What each name that an adapter may use stands for.
MEANINGS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in CAPABILITIES},
    **dict.fromkeys(["pty", "ssh"], ("terminal",)),
    **dict.fromkeys(["vnc", "webvnc", "desktop"], SCREEN),
    **dict.fromkeys(["nativevnc", "native-vnc", "native_vnc"], ("native_vnc",)),
}


class InvalidBody(ValueError):
    pass


class Fields:
    """A field may be at the top or in a wrapper, under any of its names, in either case style."""

    def __init__(self, body: dict[str, Any], *wrappers: str) -> None:
        inner = [body.get(name) for name in wrappers]
        self._places = [body, *(each for each in inner if isinstance(each, dict))]

    def every(self, *names: str) -> list[Any]:
        found = []
        for place in self._places:
            for path in dict.fromkeys([*names, *map(to_snake, names)]):
                value: Any = place
                for step in path.split("."):
                    value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
                found += [] if value is ABSENT else [value]
        return found

    def first(self, *names: str) -> Any:
        return next(iter(self.every(*names)), ABSENT)

    def text(self, *names: str) -> str:
        return next((each for each in self.every(*names) if each and isinstance(each, str)), "")


@dataclass(frozen=True)
class Description:
    status: Status
    provider_resource_id: str
    attach_url: str
    """Empty keeps the stored one."""
    expires_at: datetime | None
    """ABSENT keeps the stored one."""
    capabilities: dict[str, bool]


def describe(
    body: dict[str, Any], *, remote_id: str, profile: str, held: dict[str, bool]
) -> Description:
    """`held` is the capabilities as they stand. Raises InvalidBody."""
    fields = Fields(body, "workspace", "data")
    ids = fields.every("id", "workspaceId")
    if not ids or any(each != remote_id for each in ids):
        raise InvalidBody("it does not name our workspace")
    if any(each not in (profile, None) for each in fields.every("profile")):
        raise InvalidBody("it names another profile")
    if (status := STATUSES.get(fields.text("status", "state").strip().lower())) is None:
        raise InvalidBody("it has no status that we know")
    url = fields.text("attachUrl", "terminalUrl", "terminal.url", "connections.terminal.url")
    url = url if url.startswith("ws") and is_secure(as_http(url)) else ""
    resource = fields.text("providerResourceId", "leaseId")
    return Description(
        status=status,
        provider_resource_id=resource if resource.isprintable() and len(resource) <= 500 else "",
        attach_url=url,
        expires_at=moment(fields.first("expiresAt")),
        capabilities=_capabilities(
            fields.first("capabilities", "features"), held, has_url=bool(url)
        ),
    )


def as_http(socket_url: str) -> str:
    return socket_url.replace("ws", "http", 1)


def moment(value: Any) -> Any:
    if value is ABSENT or value is None:
        return value
    try:
        if isinstance(value, str):
            parsed = datetime.fromisoformat(value)
            return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
        if not isinstance(value, bool):
            return datetime.fromtimestamp(value if value < 10**12 else value / 1000, UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        pass
    raise InvalidBody("its expiry cannot be read")


def _capabilities(given: Any, held: dict[str, bool], *, has_url: bool) -> dict[str, bool]:
    none = dict.fromkeys(CAPABILITIES, False)
    if given is None:
        return none
    if isinstance(given, list):
        named = [MEANINGS.get(str(each).lower(), ()) for each in given]
        return none | {"logs": True} | {name: True for names in named for name in names}
    said: dict[str, bool] = {}
    for alias, value in given.items() if isinstance(given, dict) else ():
        for name in MEANINGS.get(alias.lower(), ()):
            said[name] = said.get(name, False) or value in (True, "true")
    return held | ({"terminal": True} if has_url else {}) | said
