"""A preview's host, which is never part of Crabfleet's own site."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from django.conf import settings

from admin_policy.errors import Unavailable
from admin_policy.origins import is_loopback

OFF = (
    "Previews are off. An app on Crabfleet's own domain could set its cookies, so they need "
    "another: an owner can set CRABFLEET_PREVIEW_URL"
)


@dataclass(frozen=True)
class Preview:
    key: str
    port: int
    origin: str

    @classmethod
    def seen_from(cls, site: str, own_port: str, key: str, port: int) -> Self:
        """`site` is where the person has Crabfleet open, and `own_port` what reaches us."""
        if not (settings.PREVIEW_URL or is_loopback(site)):
            raise Unavailable(OFF)
        base = urlsplit(settings.PREVIEW_URL or f"http://localhost:{own_port}")
        return cls(key, port, f"{base.scheme}://{key.lower()}-{port}.{base.netloc}")

    @classmethod
    def at(cls, host: str) -> Self | None:
        base = urlsplit(settings.PREVIEW_URL or "http://localhost")
        domain = re.escape(base.hostname or "")
        match = re.fullmatch(rf"(is-\d{{1,12}})-(\d{{1,5}})\.{domain}(:\d+)?", host.lower())
        if match is None:
            return None
        netloc = f"{match[1]}-{match[2]}.{base.netloc}" if settings.PREVIEW_URL else match[0]
        return cls(match[1].upper(), int(match[2]), f"{base.scheme}://{netloc}")

    @property
    def is_secure(self) -> bool:
        return self.origin.startswith("https:")

    @property
    def cookie_name(self) -> str:
        """With this prefix, a browser lets no neighbouring preview set it."""
        return "__Host-crabfleet_preview" if self.is_secure else "crabfleet_preview"

    @property
    def inner_origin(self) -> str:
        """What the app takes itself for. Development servers refuse other names."""
        return f"http://localhost:{self.port}"
