"""The host's calls to web's internal API. Each waits for as long as web is away."""

import asyncio
import logging
from contextlib import ExitStack

import httpx

from sessions.host.paths import HostFiles
from sessions.wire.orders import Order, Report
from sessions.wire.unix import short_address

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.25
RETRY_AFTER_ERROR_SECONDS = 2
AGENT_CALL_SECONDS = 150
# The gateway limits each sandbox's connections, and a shared pool would let one starve the rest.
NO_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=0)


class Web:
    def __init__(self, files: HostFiles) -> None:
        self._open_for_life = ExitStack()
        address = self._open_for_life.enter_context(short_address(files.web_socket))
        self._client = httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(uds=address, verify=False),
            base_url="http://localhost/internal/sessions/",
            headers={"authorization": f"Bearer {files.data.secret('host-token')}"},
            timeout=30,
            trust_env=False,
        )
        self.for_agents = httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(uds=address, verify=False, limits=NO_POOL),
            base_url="http://localhost",
            timeout=AGENT_CALL_SECONDS,
            trust_env=False,
        )
        # Each call costs web a thread and a database write; people's requests come first.
        self._turns = asyncio.Semaphore(4)

    async def order(self, session_id: str) -> Order | None:
        """None if web knows of no such session, or has already seen it end."""
        response = await self._call("GET", session_id)
        return Order.model_validate_json(response.content) if response.is_success else None

    async def report(self, report: Report) -> bool:
        """False if web has no more use for the session's keeper."""
        return (await self._call("POST", report.session_id, report.model_dump_json())).is_success

    async def _call(self, method: str, session_id: str, content: str = "") -> httpx.Response:
        while True:
            try:
                async with self._turns:
                    response = await self._client.request(method, session_id, content=content)
            except httpx.TransportError:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if response.is_success or response.status_code == httpx.codes.GONE:
                return response
            logger.error("Web answered %s about %s", response.status_code, session_id)
            await asyncio.sleep(RETRY_AFTER_ERROR_SECONDS)
