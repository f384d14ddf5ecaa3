"""Reading the hosts, variables and image that an owner gives a repo's sandboxes."""

import re
import shlex
from contextlib import suppress
from ipaddress import ip_network

from django.core.exceptions import ValidationError

from admin_policy.text import one_line

HOST = re.compile(r"(\*\.)?[a-z0-9][a-z0-9_.-]*(:\d{1,5})?")
ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(.*)")
RESERVED = re.compile(r"HOME|PATH|CRABFLEET_\w+|(HTTPS?|NO)_PROXY", re.IGNORECASE)
MAX_TYPED_IMAGE, MAX_IMAGE = 450, 500  # A short name grows when it is written in full.
IMAGE = re.compile(
    r"(?:(?P<registry>(?:localhost|[a-z0-9-]+(?:\.[a-z0-9-]+)+|[a-z0-9-]+(?=:))(?::\d{1,5})?)/)?"
    r"(?P<path>[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*)"
    r"(?P<tag>:\w[\w.-]{0,127})?(?P<digest>@sha256:[0-9a-f]{64})?",
    re.ASCII | re.IGNORECASE,
)


def parse_hosts(text: str) -> tuple[list[str], list[str]]:
    """The patterns for hosts, and the networks. A pasted URL stands for its host."""
    hosts, networks = [], []
    for entry in re.sub(r"#.*", "", text.lower()).replace(",", " ").split():
        with suppress(ValueError):
            networks.append(str(ip_network(entry, strict=False)))
            continue
        host = re.sub(r"^https?://|(\.?:(443|80))?\.?(/.*)?$", "", entry)
        if not HOST.fullmatch(host) or re.match(r"[\d.]+/", entry):
            raise ValidationError(
                f"“{one_line(entry, 60)}” is not a host, an address or a network."
            )
        hosts.append(host)
    return hosts, networks


def parse_variables(text: str) -> dict[str, str]:
    """Lines as in a .env file. Nothing in a value is expanded."""
    variables = {}
    for number, line in enumerate(map(str.strip, text.removeprefix("\ufeff").splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if not (assignment := ASSIGNMENT.fullmatch(line)):
            raise ValidationError(f"Line {number} is not NAME=value.")
        name, value = assignment.groups()
        if RESERVED.fullmatch(name):
            raise ValidationError(f"Line {number}: {name} is set by Crabfleet.")
        try:
            quoted = value.startswith(("'", '"'))
            variables[name] = " ".join(shlex.split(value, comments=True)) if quoted else value
        except ValueError:
            raise ValidationError(f"Line {number} has a quote that is not closed.") from None
    return variables


def parse_image(text: str) -> str:
    """An image's full name, read as Docker reads a short one, or the path of an archive."""
    text = text.strip()
    if len(text) > MAX_TYPED_IMAGE:
        raise ValidationError(f"An image's name has at most {MAX_TYPED_IMAGE} characters.")
    if not text or (text.startswith("/") and text.isprintable()):
        return text
    if not (image := IMAGE.fullmatch(re.sub(r"^(docker|https?)://", "", text))):
        raise ValidationError(
            f"“{one_line(text, 60)}” is not an image. Give a name such as python:3.13 or "
            "ghcr.io/acme/dev:2, or the full path of an archive."
        )
    registry, path = (image["registry"] or "docker.io").lower(), image["path"].lower()
    path = f"library/{path}" if registry == "docker.io" and "/" not in path else path
    # A digest settles which image it is, so a tag beside one says nothing.
    return f"{registry}/{path}{(image['digest'] or '').lower() or image['tag'] or ':latest'}"


def validate_hosts(text: str) -> None:
    parse_hosts(text)


def validate_variables(text: str) -> None:
    parse_variables(text)
