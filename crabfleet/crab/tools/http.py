import asyncio
from urllib.parse import urlsplit

import httpx

from crabfleet.crab.errors import Refused
from crabfleet.crab.health import THIS_MACHINE
from crabfleet.crab.tools.limits import TIMED_OUT, Capture
from sessions.manifests.replies import ToolResult
from sessions.manifests.shapes import Tool


def call(tool: Tool, arguments: list[str], seconds: float) -> ToolResult:
    body = Capture()
    try:
        # One deadline for all of it: httpx's own restarts with every byte that trickles in.
        status = asyncio.run(asyncio.wait_for(_request(tool, arguments, body), seconds))
    except TimeoutError:
        return ToolResult(TIMED_OUT, body.text, timed_out=True)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise Refused(f"{tool.endpoint}: {str(error) or type(error).__name__}") from None
    failed = not httpx.codes.is_success(status)
    stderr = f"crab: {tool.endpoint} answered {status}\n" if failed else ""
    return ToolResult(int(failed), body.text, stderr, http_status=status, truncated=body.truncated)


async def _request(tool: Tool, arguments: list[str], body: Capture) -> int:
    url = httpx.URL(tool.endpoint)
    in_query = tool.method == "GET"
    async with (
        httpx.AsyncClient(
            timeout=None,
            trust_env=urlsplit(tool.endpoint).hostname not in THIS_MACHINE,  # Proxies, that is.
            headers={"Accept-Encoding": "identity"},  # A compressed reply could be of any size.
        ) as client,
        client.stream(
            tool.method,
            url.copy_merge_params({"args": arguments}) if in_query and arguments else url,
            json=None if in_query else {"args": arguments},
        ) as response,
    ):
        async for chunk in response.aiter_raw():
            body.add(chunk)
            if body.truncated:
                break
        return response.status_code
