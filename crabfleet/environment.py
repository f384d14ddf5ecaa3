"""Reading settings from the environment. A bad value stops start-up and names its variable.

Imports no Django, so that `crabfleet up` can read the same values.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from admin_policy.origins import is_loopback, origin_of

TRUE, FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
TRUSTED = "CRABFLEET_TRUSTED_"
CALLBACK_PATH = "/auth/github/callback"


class BadSetting(Exception):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"{name} {problem}.")


def text(name: str, default: str = "", *, pattern: str = ".*", expected: str = "one line") -> str:
    """A variable that is blank counts as unset, and stray spaces are no part of it."""
    value = os.environ.get(name, "").strip()
    if value and not re.fullmatch(pattern, value):
        raise BadSetting(name, f"must be {expected}")
    return value or default


def key(name: str) -> str:
    return text(name, pattern="[!-~]+", expected="a key or token, with no spaces")


def choice(name: str, choices: Sequence[str], default: str = "") -> str:
    pattern = f"(?i){'|'.join(choices)}"
    return text(name, default, pattern=pattern, expected=f"one of {', '.join(choices)}").lower()


def number(name: str, default: int, lowest: int, highest: int) -> int:
    expected = f"a whole number from {lowest} to {highest}"
    value = int(text(name, str(default), pattern="[0-9]{1,9}", expected=expected))
    if not lowest <= value <= highest:
        raise BadSetting(name, f"must be {expected}")
    return value


def flag(name: str) -> bool:
    return choice(name, [*TRUE, *FALSE]) in TRUE


def url(name: str, default: str = "", *, secure: bool = False) -> str:
    return _checked_url(name, text(name), secure) or default


def _checked_url(name: str, value: str, secure: bool = False) -> str:
    if not value:
        return ""
    if not (origin := origin_of(value)) or re.search(r"[?#\s]", value):
        raise BadSetting(name, "must be an http or https URL, with no user name or query")
    if secure and origin.startswith("http:") and not is_loopback(origin):
        raise BadSetting(name, "must use https, unless it is on localhost")
    return origin + urlsplit(value).path.rstrip("/")


def urls_by_host(name: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text(name).split(",") if pair.strip()]
    if not all(address.strip() for _, _, address in pairs):
        raise BadSetting(name, "must be host=URL, or several of those with commas between")
    return {host.strip().lower(): _checked_url(name, address.strip()) for host, _, address in pairs}


def together(values: dict[str, str]) -> None:
    given = [name for name, value in values.items() if value]
    for name, value in values.items():
        if given and not value:
            raise BadSetting(name, f"must be set, since {given[0]} is")


@dataclass(frozen=True)
class TrustedProxy:
    origin: str
    public_origin: str
    secret: str
    user_header: str
    auto_role: str


def trusted_proxy() -> TrustedProxy | None:
    origins = {
        name: url(f"{TRUSTED}{name}", secure=True)
        for name in ("PROXY_ORIGIN", "PROXY_PUBLIC_ORIGIN")
    }
    for name, value in origins.items():
        if value != origin_of(value):
            raise BadSetting(f"{TRUSTED}{name}", "must be an origin, with no path")
    origin, public_origin = origins.values()
    secret = text(f"{TRUSTED}PROXY_SECRET", pattern="[!-~]+", expected="ASCII with no spaces")
    header = text(f"{TRUSTED}USER_HEADER", pattern="[A-Za-z0-9-]+", expected="a header's name")
    auto_role = choice(f"{TRUSTED}PROXY_AUTO_ROLE", ["viewer", "maintainer"])
    if header.lower() in ("x-crabfleet-proxy-secret", "authorization", "cookie", "host", "origin"):
        raise BadSetting(f"{TRUSTED}USER_HEADER", "must name a header that has no other use")
    if not any([origin, public_origin, secret, header, auto_role]):
        return None
    for name, value in {"PROXY_ORIGIN": origin, "PROXY_SECRET": secret}.items():
        if not value:
            raise BadSetting(f"{TRUSTED}{name}", "must be set to use a trusted proxy")
    return TrustedProxy(
        origin, public_origin or origin, secret, header or "X-Authenticated-User", auto_role
    )


def public_url() -> str:
    """The address that people use, with any sub-path. Empty if that is simply localhost."""
    canonical = url("CRABFLEET_CANONICAL_URL", secure=True)
    callback = url("GITHUB_REDIRECT_URI", secure=True)
    prefix = urlsplit(canonical).path
    if not re.fullmatch(r"(/[\w.~-]+)*", prefix, re.ASCII):
        raise BadSetting("CRABFLEET_CANONICAL_URL", "must have a plain path, such as /fleet")
    if callback and urlsplit(callback).path != prefix + CALLBACK_PATH:
        raise BadSetting("GITHUB_REDIRECT_URI", f"must have the path {prefix}{CALLBACK_PATH}")
    if proxy := trusted_proxy():
        return proxy.public_origin + prefix
    return canonical or callback.removesuffix(CALLBACK_PATH)


def preview_url(public_url: str) -> str:
    """An app on any host of our own site could set cookies for Crabfleet."""
    name = "CRABFLEET_PREVIEW_URL"
    if not (preview := _checked_url(name, text(name).replace("://*.", "://"), secure=True)):
        return ""
    from publicsuffixlist import PublicSuffixList  # It reads a long list.

    site_of = PublicSuffixList().privatesuffix
    site = site_of(urlsplit(preview).hostname or "")
    if preview != origin_of(preview) or not re.search(r"[a-z]$", site or ""):
        raise BadSetting(name, "must be a domain with no path, such as https://previews.example")
    if site == site_of(urlsplit(public_url).hostname or ""):
        raise BadSetting(name, f"must be a separately registered domain, not part of {site}")
    return preview
