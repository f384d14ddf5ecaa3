"""Reading the hosts and variables that an owner gives a repo's sandboxes."""

import re
import shlex
from contextlib import suppress
from ipaddress import ip_network

from django.core.exceptions import ValidationError

from admin_policy.text import one_line

HOST = re.compile(r"(\*\.)?[a-z0-9][a-z0-9_.-]*(:\d{1,5})?")
ASSIGNMENT = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=\s*(.*)")
RESERVED = re.compile(r"HOME|PATH|CRABFLEET_\w+|(HTTPS?|NO)_PROXY", re.IGNORECASE)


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


def validate_hosts(text: str) -> None:
    parse_hosts(text)


def validate_variables(text: str) -> None:
    parse_variables(text)
