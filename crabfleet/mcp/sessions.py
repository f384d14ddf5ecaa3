"""The tools for sessions. Their docstrings are what a model reads."""

import asyncio
import time

from crabfleet.client import Json
from crabfleet.client.api import POLL_SECONDS, Client
from crabfleet.client.checkout import Checkout, default_repo
from crabfleet.client.errors import Misuse
from crabfleet.mcp.replies import PAGE, Limit, Seconds, page, picked

IN_LISTS = "id parentSessionId status activity repo owner summary"
IN_FULL = f"{IN_LISTS} branch runtime command purpose lastLine lastEvent completionReason"
MAX_EVENTS = 200


class SessionTools:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def list_sessions(self, include_ended: bool = False, limit: Limit = 50) -> Json:
        """List sessions, the most recently changed first."""
        found = [s for s in await self._client.sessions() if include_ended or not s["stoppedAt"]]
        return {"sessions": [picked(each, IN_LISTS) for each in found[:limit]], "total": len(found)}

    async def get_session(self, session_id: str) -> Json:
        """Show one session. Its `activity` is working, needs_input, idle or paused."""
        return picked(await self._client.session(session_id), IN_FULL)

    async def create_session(
        self,
        prompt: str = "",
        repo: str | None = None,
        branch: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        command: str | None = None,
        purpose: str | None = None,
    ) -> Json:
        """Start an agent on a prompt, in a sandbox of its own. `command` runs that instead.

        `repo` is owner/name, and by default the current one.
        """
        session = await self._client.create_session(
            prompt=prompt,
            repo=repo or await default_repo(self._client, Checkout.around()),
            branch=branch,
            agent=agent,
            model=model,
            command=command,
            purpose=purpose,
        )
        return picked(session, IN_FULL)

    async def send_message(self, session_id: str, message: str, submit: bool = True) -> Json:
        """Type a message into a session's terminal, and unless `submit` is false press Enter."""
        reply = await self._client.message(session_id, message, enter=submit)
        return picked(reply, "delivered")

    async def wait_for_session(self, session_id: str, seconds: Seconds = 45) -> Json:
        """Wait until a session stops working: it is idle, needs input, or has ended."""
        deadline = time.monotonic() + seconds
        while True:
            session = await self._client.session(session_id)
            is_busy = not session["stoppedAt"] and (
                session["activity"] == "working" or session["status"] == "provisioning"
            )
            if not is_busy or time.monotonic() >= deadline:
                return picked(session, IN_FULL) | {"timedOut": is_busy}
            await asyncio.sleep(POLL_SECONDS)

    async def read_transcript(self, session_id: str, offset: int = -PAGE) -> Json:
        """Read what was said and shown in a session: its end, or from `offset` characters in."""
        return page(await self._client.transcript(session_id), offset)

    async def read_logs(self, session_id: str, after: int = 0) -> Json:
        """Read a session's latest events. `after` is an earlier reply's `eventCount`."""
        reply = await self._client.logs(session_id, after)
        events = [picked(each, "createdAt actor message") for each in reply["events"]]
        return {"events": events[-MAX_EVENTS:], "eventCount": reply["eventCount"]}

    async def set_summary(
        self, summary: str, session_id: str | None = None, purpose: str | None = None
    ) -> Json:
        """Say in one line how a session stands. In a sandbox, it is by default your own."""
        if not (session_id or self._client.is_agent):
            raise Misuse("session_id is required.")
        key = session_id or (await self._client.get("/state"))["agent"]["sessionId"]
        return picked(await self._client.describe(key, summary, purpose), "id purpose summary")

    async def stop_session(self, session_id: str) -> Json:
        """Stop a session. Its work and its history are kept."""
        return picked(await self._client.stop_session(session_id), "id status lastEvent")
