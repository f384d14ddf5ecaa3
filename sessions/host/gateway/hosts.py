"""The hosts that a sandbox may reach through the gateway as its proxy."""

from fnmatch import fnmatchcase

import httpx

from admin_policy.networks import is_within
from admin_policy.text import one_line
from sessions.host.gateway.calls import NOT_SENT_UP, Call, without
from sessions.host.gateway.downstream import HttpRefusal
from sessions.host.gateway.outbound import fetch
from sessions.wire.orders import Egress

PACKAGE_HOSTS = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "nodejs.org"),
    *("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"),
    *("proxy.golang.org", "sum.golang.org", "rubygems.org", "index.rubygems.org"),
    *("repo.maven.apache.org", "repo1.maven.org"),
    *("github.com", "codeload.github.com", "raw.githubusercontent.com"),
)
# These are POSTs, though they change nothing: npm's advisories, and a git fetch.
QUERIES = ("/security/advisories/bulk", "/security/audits/quick", "/git-upload-pack")
# No network is built on these, so proxies hand them out in place of real addresses.
STAND_IN_NETWORKS = ("198.18.0.0/15", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")


def is_added(origin: str, egress: Egress) -> bool:
    """Whether an owner has added it. A name with no port stands for the usual two."""
    url = httpx.URL(origin)
    named = any(fnmatchcase(url.netloc.decode(), pattern) for pattern in egress.hosts)
    return named or is_within(url.host, egress.networks)


def require_allowed(origin: str, egress: Egress) -> None:
    scheme, _, host = origin.partition("://")
    served = [*egress.repos, *([egress.github.api_address] if egress.github else [])]
    ours = scheme == "https" and host in {*PACKAGE_HOSTS, *(s.partition("/")[0] for s in served)}
    if not (ours or is_added(origin, egress)):
        raise HttpRefusal(
            403,
            f"Crabfleet refused {one_line(origin, 100)}: it is not one of this repo's hosts. "
            "An owner can add it under Admin > Repos.",
        )


async def relay(call: Call, egress: Egress) -> None:
    is_package_host = call.origin.removeprefix("https://") in PACKAGE_HOSTS
    if is_added(call.origin, egress):
        headers = httpx.Headers(without(call.headers.raw, NOT_SENT_UP))
    elif not is_package_host:
        raise HttpRefusal(403, f"Crabfleet serves only this session's own repo from {call.host}")
    elif call.method in ("GET", "HEAD") or (call.method == "POST" and call.path.endswith(QUERIES)):
        headers = call.anonymous_headers()
    else:
        raise HttpRefusal(403, f"Crabfleet sandboxes can only read from {call.host}")
    mirror = egress.registry_mirrors.get(call.host)
    url = (mirror or call.origin).rstrip("/") + call.target
    # A registry may redirect to its storage, which the sandbox could not follow.
    async with fetch(
        call.method,
        url,
        headers,
        call.body(),
        networks=egress.networks,
        own_networks=STAND_IN_NETWORKS if is_package_host else (),
        trusted=bool(mirror),
        follow=call.method in ("GET", "HEAD") and is_package_host,
    ) as response:
        await call.pass_on(response, private=frozenset())


async def relay_to_mcp_server(call: Call, egress: Egress) -> None:
    """Its address and headers may hold a secret, so the sandbox knows it only by name."""
    server = egress.mcp_servers.get(call.path.removeprefix("/mcp/"))
    if server is None:
        raise HttpRefusal(404, "You have no MCP server of that name in Crabfleet's settings")
    headers = call.anonymous_headers()
    headers.update(server.headers)
    async with fetch(
        call.method, server.url, headers, call.body(), networks=egress.networks, secret=server.url
    ) as response:
        await call.pass_on(response, private=frozenset([b"set-cookie", b"location"]))
