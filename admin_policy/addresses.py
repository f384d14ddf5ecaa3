"""Reading a repo's name and address from what a person pastes."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from django.conf import settings

from admin_policy.errors import BadInput
from admin_policy.text import UNPRINTABLE, one_line

REPO_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,37}[a-z0-9])?/(?!\.+$)[a-z0-9._-]{1,100}")
SCP_ADDRESS = re.compile(r"(?:[\w.][\w.-]*@)?(?P<host>\w[\w.-]*):(?P<path>[^:].*)")
SCHEMES = ("https", "http", "ssh", "git")
MAX_ADDRESS = 2000


@dataclass(frozen=True)
class Address:
    name: str
    url: str
    login: str = ""
    """Credentials that were pasted inside the URL. They are stored apart from it, encrypted."""


def normalise_name(text: str) -> str:
    name = text.strip().lower()
    for site in (settings.GITHUB_SERVER_URL.lower(), "https://github.com", "github.com"):
        name = name.removeprefix(f"{site}/")
    return name.rstrip("/").removesuffix(".git")


def parse_address(text: str) -> Address:
    """Understand `owner/name` on GitHub, any git URL, or a local path."""
    text = text.strip().strip("\"'")
    if len(text) > MAX_ADDRESS or UNPRINTABLE.search(text) or "\n" in text:
        raise BadInput("that is not a repo's name, URL or path")
    if text.lower().startswith("file://"):
        return _local(unquote(text[len("file://") :]))
    if text.startswith(("/", "~")):
        return _local(text)
    if REPO_NAME.fullmatch(name := normalise_name(text)):
        return Address(name, f"{settings.GITHUB_SERVER_URL}/{name}.git")
    if "://" in text:
        return _url(text)
    if scp := SCP_ADDRESS.fullmatch(text):
        return Address(_name_from(scp["host"], scp["path"]), text)
    raise BadInput(
        f"“{one_line(text, 80)}” is not owner/name, a git URL, or a path that starts with / or ~"
    )


def _local(text: str) -> Address:
    try:
        path = Path(text).expanduser().resolve(strict=True)
    except (OSError, RuntimeError) as error:
        raise BadInput(f"there is no directory {text} on the server") from error
    if path.name == ".git":
        path = path.parent
    return Address(_name_from("local", path.name), str(path))


def _url(text: str) -> Address:
    try:
        parts = urlsplit(text)
        host = parts.hostname or ""
    except ValueError as error:
        raise BadInput(f"that URL is not valid: {error}") from error
    if parts.scheme not in SCHEMES or not host or host.startswith("-"):
        raise BadInput(f"a git URL has a host, and starts with one of {', '.join(SCHEMES)}")
    login = ""
    if parts.scheme.startswith("http"):
        login, _, location = parts.netloc.rpartition("@")
        parts = parts._replace(netloc=location, path=parts.path.rstrip("/"))
    return Address(_name_from(host, parts.path), parts.geturl(), unquote(login))


def _name_from(host: str, path: str) -> str:
    """The last two parts of an address, spelt as GitHub would allow."""
    *_, owner, name = [host, host, *filter(None, path.lower().split("/"))]
    owner = re.sub(r"[^a-z0-9]+", "-", owner.lower())[:39].strip("-")
    name = re.sub(r"[^a-z0-9._-]+", "-", name.removesuffix(".git"))[:100].strip("-")
    return f"{owner or 'git'}/{name if name.strip('.') else 'repo'}"
