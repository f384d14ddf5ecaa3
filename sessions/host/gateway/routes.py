"""The allowlist: which of a sandbox's requests may leave, and what is added to them."""

from dataclasses import dataclass, field
from urllib.parse import unquote

from sessions.wire.orders import Egress

NO_MODEL_KEY = (
    "No model key is set. Add an OpenAI key in Settings or under Admin > Credentials, "
    "or start Crabfleet with OPENAI_API_KEY."
)
MODEL_PREFIX = "/openai/v1"
MODEL_CALLS = {("POST", "/responses"), ("POST", "/responses/compact"), ("GET", "/models")}
REGISTRIES = ("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "registry.yarnpkg.com")
# `npm install` looks up advisories with a POST, though it changes nothing.
REGISTRY_QUERIES = {"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits/quick"}


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Route:
    url: str
    key: str = field(default="", repr=False)
    """Set for the model's API alone."""


def check_host(host: str, port: str) -> None:
    if host not in REGISTRIES or port != "443":
        raise Refusal(403, f"Crabfleet sandboxes can reach only {', '.join(REGISTRIES)}")


def model_route(method: str, target: str, egress: Egress) -> Route:
    if not target.startswith("/"):  # Plain HTTP through the proxy.
        check_host("", "")
    call = target.removeprefix(MODEL_PREFIX)
    if call == target or (method, call.partition("?")[0]) not in MODEL_CALLS:
        raise Refusal(403, "Crabfleet's gateway passes only inference calls to the model's API")
    if egress.pause_reason or not egress.model_key:
        raise Refusal(400, egress.pause_reason or NO_MODEL_KEY)
    return Route(egress.model_url.rstrip("/") + call, egress.model_key)


def registry_route(host: str, method: str, target: str, egress: Egress) -> Route:
    reads = method in ("GET", "HEAD") or (method == "POST" and target in REGISTRY_QUERIES)
    if not reads:
        raise Refusal(403, f"Crabfleet sandboxes can only read from {host}")
    # A mirror's address may have a path, which ".." would climb out of.
    if not target.startswith("/") or ".." in unquote(target.partition("?")[0]).split("/"):
        raise Refusal(400, "The request's path is not valid")
    return Route(egress.registry_mirrors.get(host, f"https://{host}").rstrip("/") + target)
