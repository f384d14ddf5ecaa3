"""A person's MCP servers. A remote one is reached through the gateway, which holds its secrets."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from django.db import transaction
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from admin_policy.audit import record_audit
from admin_policy.encryption import seal, unseal
from admin_policy.errors import BadInput, TooMany
from admin_policy.inputs import clean_prompt
from admin_policy.models import User
from admin_policy.origins import origin_of
from admin_policy.text import one_line
from sessions.models import McpServer
from sessions.wire.orders import McpAccess
from sessions.wire.places import GATEWAY

MAX_SERVERS, MAX_TEXT = 30, 64_000
EXAMPLE = '{"mcpServers": {"NAME": {"url": "https://…"}}}'


class Definition(BaseModel):
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = Field(default="", validation_alias=AliasChoices("url", "httpUrl", "serverUrl"))
    headers: dict[str, str] = {}
    type: str = ""


@transaction.atomic
def add_servers(text: str | None, *, actor: User) -> list[str]:
    """Takes the JSON that a server's own instructions give. A name that is in use is replaced."""
    servers = _parse(clean_prompt(text, "the JSON", required=True))
    for name, server in servers.items():
        shown_as = one_line(urlsplit(server.url).netloc or server.command, 200)
        stored = {"shown_as": shown_as, "sealed_definition": seal(server.model_dump_json())}
        McpServer.objects.update_or_create(owner=actor, name=name, defaults=stored)
        record_audit("mcp_server.set", actor=actor, target=name, detail=shown_as)
    if McpServer.objects.filter(owner=actor).count() > MAX_SERVERS:
        raise TooMany(f"you can have at most {MAX_SERVERS} MCP servers")
    return list(servers)


@transaction.atomic
def remove_server(name: str, *, actor: User) -> None:
    if McpServer.objects.filter(owner=actor, name=name).delete()[0]:
        record_audit("mcp_server.removed", actor=actor, target=name)


def _parse(text: str) -> dict[str, Definition]:
    if len(text) > MAX_TEXT:
        raise BadInput(f"the JSON is longer than the limit of {MAX_TEXT:,} characters")
    try:
        document = json.loads(text if text.startswith("{") else f"{{{text.rstrip(',')}}}")
        entries = dict(document.get("mcpServers") or document.get("servers") or document)
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"that is not JSON like {EXAMPLE}: {error}") from None
    if not entries:
        raise BadInput(f"that names no server, as {EXAMPLE} does")
    return {name: _definition(name, entry) for name, entry in entries.items()}


def _definition(name: str, entry: Any) -> Definition:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,60}", name):
        raise BadInput(f"“{one_line(name, 60)}” is not a name of letters, digits, - and _")
    try:
        server = Definition.model_validate(entry)
        server.model_dump_json()  # Refuses half a surrogate pair.
    except (ValidationError, ValueError):
        raise BadInput(f"{name} must have a `command` with `args` and `env`, or a `url`") from None
    if bool(server.command) == bool(server.url) or (server.url and not origin_of(server.url)):
        raise BadInput(f"{name} needs either a `command`, or a `url` that starts with https://")
    if server.type.lower() == "sse":
        raise BadInput(f"{name} uses SSE; give its streamable HTTP address, often /mcp")
    if not all(
        re.fullmatch(r"[\w-]+:[ -~]*", f"{k}:{v}", re.ASCII) for k, v in server.headers.items()
    ):
        raise BadInput(f"a header of {name} has a character that HTTP does not allow")
    return server


def servers_of(user: User) -> tuple[dict[str, dict[str, Any]], dict[str, McpAccess]]:
    """As agents are told of them, and as the gateway is."""
    for_agents: dict[str, dict[str, Any]] = {}
    for_gateway = {}
    for name, sealed in McpServer.objects.filter(owner=user).values_list(
        "name", "sealed_definition"
    ):
        server = Definition.model_validate_json(unseal(sealed))
        if server.url:
            for_agents[name] = {"url": f"{GATEWAY}/mcp/{name}"}
            for_gateway[name] = McpAccess(url=server.url, headers=server.headers)
        else:
            for_agents[name] = server.model_dump(include={"command", "args", "env"})
    return for_agents, for_gateway
