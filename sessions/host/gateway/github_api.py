"""GitHub's API for `gh`: the session's repo only, and no merge or settings call."""

import json
import re
from contextlib import suppress
from typing import Any

import httpx

from admin_policy.text import one_line
from sessions.host.gateway.calls import Call
from sessions.host.gateway.downstream import HttpRefusal
from sessions.host.gateway.outbound import fetch, read_whole
from sessions.wire.orders import GitHubAccess

# Each is a path under /repos/OWNER/NAME.
READS = re.compile(
    r"|/(pulls|issues|commits|statuses|check-runs|check-suites|compare|contents|readme|git|tags"
    r"|labels|milestones|releases|languages|actions/(runs|jobs|workflows))(/.*)?|/branches(/[^/]+)?"
)
WRITES = re.compile(r"/(pulls|issues|(issues|pulls)/\d+/comments)")
CLONE_TOKEN = re.compile(rb'("temp_clone_token": ?)"[^"]*"')
WHOSE = """query($id: ID!) { node(id: $id) {
  ... on Repository { nameWithOwner } ... on RepositoryNode { repository { nameWithOwner } } } }"""
READ_ONLY = "a card's run can only read from GitHub; Crabfleet opens its pull request"


def is_addressed(call: Call, access: GitHubAccess) -> bool:
    return f"{call.host}{call.path}".startswith(f"{access.api_address}/")


async def relay(call: Call, access: GitHubAccess) -> None:
    target = f"{call.host}{call.target}".removeprefix(access.api_address).removeprefix("/v3")
    path, body = target.partition("?")[0], call.body()
    if call.method != "GET" and access.may_write and (doubt := await call.caller.doubt()):
        raise _refuse(doubt)
    if (call.method, target) == ("POST", "/graphql"):
        url, body = _graphql_url(access), await _checked_graphql(body, access)
    else:
        url = access.api_url + target
        _check_rest(call.method, path, access)
    # Only these headers: another could override the method.
    headers = _headers(access, accept=call.headers.get("accept", "application/json"))
    follow = call.method == "GET" and path.endswith("/logs")  # They are kept on another host.
    async with fetch(call.method, url, headers, body, trusted=True, follow=follow) as response:
        # Further pages are named by the repo's number, which the allowlist would refuse.
        link = response.headers.get("link", "")
        link = re.sub(r"/repositories/\d+/", f"/repos/{access.repo}/", link)
        kind = response.headers.get("content-type", "")
        kept = [(b"content-type", kind.encode()), (b"link", link.encode())]
        if "json" in kind:  # A repo's description can include a token for cloning it.
            content = CLONE_TOKEN.sub(rb'\1""', await read_whole(response))
            await call.client.begin(response.status_code, kept)
            await call.client.write(content)
        else:
            await call.client.begin(response.status_code, kept)
            async for chunk in response.aiter_bytes():
                await call.client.write(chunk)
        await call.client.end()


def _refuse(reason: str) -> HttpRefusal:
    return HttpRefusal(403, f"Crabfleet refused a call to GitHub: {one_line(reason, 200)}")


def _check_rest(method: str, path: str, access: GitHubAccess) -> None:
    within = re.fullmatch(rf"(?i)/repos/{re.escape(access.repo)}(/.*|)", path)
    if method == "GET" and (
        path in ("/", "/user", "/meta") or (within and READS.fullmatch(within[1]))
    ):
        return
    if not within:
        raise _refuse(f"this session can use only {access.repo}")
    if not (method == "POST" and WRITES.fullmatch(within[1])):
        raise _refuse(f"{method} {path} is not among the calls that a sandbox may make")
    if not access.may_write:
        raise _refuse(READ_ONLY)


async def _checked_graphql(body: bytes, access: GitHubAccess) -> bytes:
    """What was checked is what is sent, so GitHub cannot read the JSON in another way."""
    from sessions.host.gateway import github_graphql  # Its parser is slow to import.

    try:
        request = json.loads(body)
        checked = {"query": request["query"], "variables": dict(request.get("variables") or {})}
        scope = github_graphql.inspect(repo=access.repo, **checked)
    except github_graphql.NotAllowed as error:
        raise _refuse(str(error)) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise HttpRefusal(400, "That is not a GraphQL request") from None
    if scope.writes and not access.may_write:
        raise _refuse(READ_ONLY)
    for node_id in scope.node_ids:
        if await _repo_of(node_id, access) != access.repo:
            raise _refuse(f"this session can use only {access.repo}")
    return json.dumps(checked).encode()


async def _repo_of(node_id: str, access: GitHubAccess) -> str:
    question = json.dumps({"query": WHOSE, "variables": {"id": node_id}}).encode()
    url = _graphql_url(access)
    async with fetch("POST", url, _headers(access), question, trusted=True) as response:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            node: Any = json.loads(await read_whole(response))["data"]["node"]
            return str((node.get("repository") or node)["nameWithOwner"]).lower()
    return ""


def _graphql_url(access: GitHubAccess) -> str:
    return f"{access.api_url.removesuffix('/v3')}/graphql"


def _headers(access: GitHubAccess, accept: str = "application/json") -> httpx.Headers:
    token = {"authorization": f"Bearer {access.token}"} if access.token else {}
    plain = {"user-agent": "Crabfleet", "content-type": "application/json", "accept": accept}
    return httpx.Headers(plain | token)
