"""The host's calls to web's internal API. Orders and reports wait as long as web is away."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

import httpx

from admin_policy.git import GitError
from sessions.host.paths import HostFiles
from sessions.wire.lines import READ_SIZE
from sessions.wire.orders import Order
from sessions.wire.reports import PULSES, Load, Pulse, Report
from sessions.wire.unix import short_address

logger = logging.getLogger(__name__)

RETRY_SECONDS = 0.25
RETRY_AFTER_ERROR_SECONDS = 2
AGENT_CALL_SECONDS = 150
COPY_SECONDS = 600
# The gateway limits each sandbox's connections, and a shared pool would let one starve the rest.
NO_POOL = httpx.Limits(max_connections=None, max_keepalive_connections=0)


class Web:
    def __init__(self, files: HostFiles) -> None:
        self._open_for_life = ExitStack()
        address = self._open_for_life.enter_context(short_address(files.web_socket))
        self._client = httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(uds=address, verify=False),
            base_url="http://localhost/internal/",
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
        # Reports with files queue apart, so that slow storage holds up no order or sign of life.
        self._turns_to_store = asyncio.Semaphore(4)

    async def order(self, session_id: str) -> Order | None:
        """None if web knows of no such session, or has already seen it end."""
        response = await self._call(self._turns, "GET", f"sessions/{session_id}")
        return Order.model_validate_json(response.content) if response.is_success else None

    async def report(self, report: Report) -> bool:
        """False if web has no more use for the session's keeper."""
        path = f"sessions/{report.session_id}"
        turns = self._turns_to_store if report.chapter or report.result else self._turns
        return (await self._call(turns, "POST", path, report.model_dump_json())).is_success

    async def pulses(self, pulses: dict[str, Pulse]) -> list[str]:
        """The sessions for which a whole report is wanted."""
        answer = await self._try_once("pulses", PULSES.dump_json(pulses))
        return answer.get("report", list(pulses))

    async def heartbeat(self, load: Load) -> list[str] | None:
        """The sessions to look at, or None if it was not heard."""
        return (await self._try_once("heartbeat", load.model_dump_json())).get("sync")

    async def _try_once(self, path: str, content: str | bytes) -> dict[str, list[str]]:
        """A sign of life never waits behind reports, and is not repeated."""
        with suppress(httpx.HTTPError):
            response = await self._client.post(path, content=content)
            return dict(response.raise_for_status().json())
        return {}

    async def upload_copy(self, session_id: str, bundle: Path) -> None:
        async def chunks() -> AsyncIterator[bytes]:
            with bundle.open("rb") as file:
                while chunk := file.read(READ_SIZE):
                    yield chunk

        length = {"content-length": str(bundle.stat().st_size)}
        async with self._about_copy("PUT", session_id, content=chunks(), headers=length):
            pass

    async def download_copy(self, session_id: str, bundle: IO[bytes]) -> None:
        async with self._about_copy("GET", session_id) as response:
            async for chunk in response.aiter_bytes():
                bundle.write(chunk)
        bundle.flush()

    @asynccontextmanager
    async def _about_copy(
        self, method: str, session_id: str, **request: Any
    ) -> AsyncIterator[httpx.Response]:
        """Raises GitError if it never can be done, and ConnectionError if it cannot yet."""
        path = f"sessions/{session_id}/copy"
        try:
            async with self._client.stream(method, path, timeout=COPY_SECONDS, **request) as reply:
                if reply.status_code in (httpx.codes.GONE, httpx.codes.REQUEST_ENTITY_TOO_LARGE):
                    raise GitError((await reply.aread()).decode())
                yield reply.raise_for_status()
        except httpx.HTTPError as error:
            raise ConnectionError(f"storage failed on the work of {session_id}") from error

    async def _call(
        self, turns: asyncio.Semaphore, method: str, path: str, content: str = ""
    ) -> httpx.Response:
        while True:
            try:
                async with turns:
                    response = await self._client.request(method, path, content=content)
            except httpx.TransportError:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if response.is_success or response.status_code == httpx.codes.GONE:
                return response
            logger.error("Web answered %s about %s", response.status_code, path)
            await asyncio.sleep(RETRY_AFTER_ERROR_SECONDS)
