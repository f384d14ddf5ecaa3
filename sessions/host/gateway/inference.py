"""Calls to a model's API: the real key goes on, and the tokens are counted."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import httpx

from admin_policy.text import one_line
from sessions.agents.limits import limit_in_reply
from sessions.agents.providers import Provider, no_key_message
from sessions.host.gateway.calls import Call
from sessions.host.gateway.downstream import HttpRefusal
from sessions.host.gateway.meter import UsageReader
from sessions.host.gateway.outbound import fetch, read_whole, redacted
from sessions.wire.orders import ModelAccess
from sessions.wire.reports import Limit

# In seconds. Codex waits five minutes for a reply; a longer limit pauses the run instead.
RATE_LIMIT_PAUSES, LONGEST_WAIT = (1, 2, 5, 15), 60


async def relay(call: Call, provider: Provider) -> None:
    path = call.path.removeprefix(provider.gateway_path)
    if not re.fullmatch(provider.calls, f"{call.method} {path}"):
        raise HttpRefusal(403, "Crabfleet's gateway passes only inference calls to the model's API")
    body = _asking_for_usage(call.body()) if path == "/chat/completions" else call.body()
    for pause in (*RATE_LIMIT_PAUSES, None):
        access = await _access(call, provider)
        headers = call.anonymous_headers()
        headers[provider.key_header] = provider.key_prefix + access.key
        headers["accept-encoding"] = "identity"  # So that the reply can be metered.
        url = access.url.rstrip("/") + call.target.removeprefix(provider.gateway_path)
        async with fetch(call.method, url, headers, body, trusted=True, secret=access.key) as reply:
            if reply.status_code < 300:
                async with aclosing(_metered(reply, call, access)) as chunks:
                    await call.pass_on(reply, chunks)
                return
            text = (await read_whole(reply)).decode(errors="replace")
        if reply.status_code == 401 and access.expires_at and pause == RATE_LIMIT_PAUSES[0]:
            await call.caller.egress(fresh=True)  # Another session may have had it refreshed.
            continue
        # A passing rate limit is waited out here, since Codex would give up at once.
        now = time.time()
        resets_at = limit_in_reply(reply.status_code, reply.headers, text, now)
        if (
            pause is None
            or reply.status_code != 429
            or not resets_at
            or resets_at > now + LONGEST_WAIT
        ):
            await _pass_on_error(call, reply.status_code, text, access.key, resets_at)
            return
        await asyncio.sleep(max(pause, resets_at - now))


async def _access(call: Call, provider: Provider) -> ModelAccess:
    egress = await call.caller.egress()
    access = egress.models.get(provider.name)
    if access is None or not access.key or (access.expires_at or float("inf")) < time.time():
        egress = await call.caller.egress(fresh=True)
        access = egress.models.get(provider.name)
    if egress.pause_reason:
        raise HttpRefusal(400, egress.pause_reason)
    if access is None or not access.key:
        raise HttpRefusal(400, access.problem if access else no_key_message([provider]))
    return access


def _asking_for_usage(body: bytes) -> bytes:
    """A streamed chat completion reports none unless it is asked to."""
    try:
        request = dict(json.loads(body))
    except (ValueError, TypeError, RecursionError):
        raise HttpRefusal(400, "The request is not a JSON object") from None
    options = {"stream_options": {"include_usage": True}} if request.get("stream") else {}
    return json.dumps(request | options).encode()


async def _metered(
    response: httpx.Response, call: Call, access: ModelAccess
) -> AsyncGenerator[bytes, None]:
    def note() -> None:
        if spending := reader.take():
            spending.model = spending.model or _model_asked_for(call)
            spending.on_plan = access.expires_at is not None
            call.caller.ledger.note_spending(spending)

    reader, noted = UsageReader(response.headers.get("content-type", "")), False
    try:
        async for chunk in response.aiter_raw():
            reader.feed(chunk)
            if reader.is_final and not noted:  # Before the agent can see the end, and leave.
                noted = True
                note()
            yield chunk
    finally:
        if not noted:
            note()


def _model_asked_for(call: Call) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(call.body())["model"])[:120]
    return call.path.rpartition("/")[2].partition(":")[0][:120]


async def _pass_on_error(
    call: Call, status: int, text: str, key: str, resets_at: float | None
) -> None:
    if status == 400 or status >= 500:  # The agent acts on these: it compacts, or it retries.
        await call.answer("application/json", redacted(text, key).encode(), status)
        return
    # Agents hide the text of other refusals, or retry them in vain. They show a 400 at once.
    explanation = text
    with suppress(ValueError, LookupError, TypeError):
        explanation = str(json.loads(text)["error"]["message"])
    explanation = one_line(redacted(explanation, key))
    if resets_at:
        call.caller.ledger.note_limit(Limit(reason=explanation, resets_at=resets_at))
    raise HttpRefusal(400, f"The model provider refused the request ({status}): {explanation}")
