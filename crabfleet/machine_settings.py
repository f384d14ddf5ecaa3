"""Settings for this machine's part in a fleet. Imports no Django."""

import os
import socket
from ipaddress import ip_address

from admin_policy.datadir import ADDRESS_VARIABLE
from crabfleet import backing_settings
from crabfleet import environment as env

DEFAULT_PORT = 7312
# Any web process or worker may build a session's order, so these must be alike on every machine.
SHARED_PREFIXES = ("CRAB", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_GEMINI_", "GITHUB_")
OWN_PREFIXES = (
    *("CRABFLEET_MACHINE_", "CRABFLEET_DATA_DIR", "CRABFLEET_WEB_PROCESSES", "CRABFLEET_LOG_"),
    *("CRABFLEET_SSH_ADDR", "CRABFLEET_SSH_HOST_KEY", "CRABBOX_TOKEN_ENCRYPTION_KEY"),
    *("CRABFLEET_SPARE_ENCRYPTION_KEY", "CRABFLEET_METRICS_TOKEN", "CRABFLEET_PORT"),
)


def address() -> str:
    """Where other machines reach this one's host. Empty if there are no others."""
    expected = "this machine's name or address on the fleet's network, such as 10.0.0.5:7312"
    pattern = r"([\w.-]+|\[[0-9a-fA-F:]+\])(:[1-9][0-9]{0,4})?"
    if not (given := env.text(ADDRESS_VARIABLE, pattern=pattern, expected=expected).lower()):
        return ""
    host, _, port = given.rpartition(":") if ":" in given.rpartition("]")[2] else (given, "", "")
    if int(port or 0) > 0xFFFF or _is_everywhere(host):
        raise env.BadSetting(ADDRESS_VARIABLE, f"must be {expected}")
    shared = {
        "DATABASE_URL": backing_settings.database_url(),
        "REDIS_URL": backing_settings.redis_url(),
        "CRABFLEET_STORAGE_URL": backing_settings.storage_url(),
    }
    if missing := [name for name, value in shared.items() if not value]:
        raise env.BadSetting(" and ".join(missing), "must be set, for machines to work together")
    return f"{host}:{port or DEFAULT_PORT}"


def _is_everywhere(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_unspecified
    except ValueError:
        return False


def name() -> str:
    variable = "CRABFLEET_MACHINE_NAME"
    return env.text(variable, socket.gethostname(), pattern=".{1,100}", expected="a short name")


def runs_sandboxes() -> bool:
    return env.choice("CRABFLEET_MACHINE_SANDBOXES", [*env.TRUE, *env.FALSE]) not in env.FALSE


def web_processes() -> int:
    return env.number("CRABFLEET_WEB_PROCESSES", 1, 1, 64)


def shared_variables() -> dict[str, str]:
    return {
        name: value.strip()
        for name, value in os.environ.items()
        if name.startswith(SHARED_PREFIXES) and not name.startswith(OWN_PREFIXES) and value.strip()
    }
