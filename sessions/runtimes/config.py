"""A deployment's choice of runtimes, and its lifecycle adapter. Imports no Django."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints
from pydantic.alias_generators import to_camel

from admin_policy.errors import Unavailable
from admin_policy.origins import is_loopback, origin_of

DNS_LABEL = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
PLACEHOLDER = r"\{(?:providerResourceId|workspaceId|sessionId|profile)\}"
SHELL_SAFE = r"[A-Za-z0-9_@%+=:,./-]+"
ID = r"^[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?$"

Capability = Literal["terminal", "takeover", "vnc", "desktop", "logs", "artifacts"]


class Strict(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", str_strip_whitespace=True)


class CodexSsh(Strict):
    alias_template: str = Field(pattern=rf"^(?:[A-Za-z0-9._-]|{PLACEHOLDER})+$", max_length=255)
    setup_command: list[
        Annotated[str, StringConstraints(pattern=rf"^(?:{SHELL_SAFE}|{PLACEHOLDER})$")]
    ] = []


class Profile(Strict):
    id: str = Field(pattern=ID, max_length=120)
    label: str = Field(min_length=1, max_length=80)
    target: str | None = Field(default=None, pattern=ID, max_length=40)
    capabilities: dict[Capability, StrictBool] = {}
    codex_ssh: CodexSsh | None = None


@dataclass(frozen=True)
class Runtimes:
    enabled: list[str]
    default: str
    profiles: dict[str, Profile]
    default_profile: str


@dataclass(frozen=True)
class Adapter:
    url: str = ""
    url_template: str = ""
    token: str = field(default="", repr=False)
    namespace: str = ""
    ttl_seconds: int = 14400
    idle_seconds: int = 1800

    @property
    def is_set(self) -> bool:
        return bool(self.url or self.url_template)

    def base_url(self, profile: str) -> str:
        """A mistake here fails the sessions that need the adapter, and not start-up."""
        url = self.url
        if self.url_template:
            segments = urlsplit(self.url_template).path.split("/")
            if url or self.url_template.count("{") != 1 or "{profile}" not in segments:
                raise _wrong("URL_TEMPLATE", "stand alone, with one {profile} as a path segment")
            if not DNS_LABEL.fullmatch(profile):
                raise _wrong("URL_TEMPLATE", "be used with profile ids that are DNS labels")
            url = self.url_template.replace("{profile}", profile)
        if not is_secure(url) or re.search(r"[?#\s]", url):
            raise _wrong("URL", "be https, or http on loopback, with no query")
        if not self.token:
            raise _wrong("TOKEN", "be set")
        if not DNS_LABEL.fullmatch(self.namespace) or len(self.namespace) > 32:
            raise _wrong("NAMESPACE", "be a lower-case DNS label of up to 32 characters")
        return origin_of(url) + urlsplit(url).path.rstrip("/")


def is_secure(url: str) -> bool:
    # A browser reads a backslash as a slash, and so would find another host.
    is_plain = url.isprintable() and "\\" not in url
    return is_plain and (origin_of(url).startswith("https:") or is_loopback(url))


def _wrong(name: str, rule: str) -> Unavailable:
    return Unavailable(
        f"the runtime adapter is not set up: CRABBOX_RUNTIME_ADAPTER_{name} must {rule}"
    )
