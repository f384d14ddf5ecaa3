"""Sessions, cards and repos. The credential decides which of the API's prefixes is called."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from urllib.parse import quote

from crabfleet.client import Json, cards
from crabfleet.client.connection import Connection
from crabfleet.client.errors import Failure, Missing, Misuse, NotAllowed

SESSIONS = "/interactive-sessions"
AGENTS_ROUTES = ("/state", "/fleet", SESSIONS)
FOR_PEOPLE = "An agent cannot do that. It can work with its own session and its children."
START_SECONDS = 20
POLL_SECONDS = 0.5


class Client(Connection):
    @property
    def is_agent(self) -> bool:
        return bool(self.endpoint.agent_id)

    def require_person(self) -> None:
        if self.is_agent:
            raise NotAllowed(FOR_PEOPLE)

    async def get(self, route: str, **query: object) -> Json:
        return await self.call("GET", self._path(route), query=given(query))

    async def change(self, method: str, route: str, /, **fields: object) -> Json:
        return await self.call(method, self._path(route), given(fields))

    async def post(self, route: str, /, **fields: object) -> Json:
        return await self.change("POST", route, **fields)

    def _path(self, route: str) -> str:
        if not route.startswith(AGENTS_ROUTES):
            self.require_person()
        return self.endpoint.prefix + route

    async def _pages(self, route: str, **query: object) -> AsyncIterator[Json]:
        before = None
        while True:
            yield (page := await self.get(route, before=before, **query))
            if not (before := page["next"]):
                return

    # Sessions

    async def sessions(self, *, everything: bool = False) -> list[Json]:
        """Those still going and the latest to end, unless `everything` is asked for."""
        if everything:
            return [each async for page in self._pages(SESSIONS) for each in page["sessions"]]
        return list((await self.get("/fleet"))["fleet"]["sessions"])

    async def session(self, key: str) -> Json:
        return dict((await self.get(session_route(key)))["session"])

    async def create_session(self, **fields: object) -> Json:
        """Returns once it has started or failed to, or is taking long."""
        deadline = time.monotonic() + START_SECONDS
        for name in ("parentSessionId", "rootSessionId"):
            if isinstance(key := fields.get(name), str):
                fields[name] = full_id(key, "IS")
        session: Json = (await self.post(SESSIONS, **fields))["session"]
        while session["status"] == "provisioning" and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            session = await self.session(session["id"])
        return session

    async def stop_session(self, key: str) -> Json:
        route = session_route(key, "stop" if self.is_agent else "actions")
        return dict((await self.post(route, action="stop"))["session"])

    async def message(self, key: str, text: str, *, enter: bool = True) -> Json:
        return await self.post(session_route(key, "message"), message=text, enter=enter)

    async def describe(self, key: str, summary: str | None, purpose: str | None) -> Json:
        reply = await self.post(session_route(key, "summary"), summary=summary, purpose=purpose)
        return dict(reply["session"])

    async def logs(self, key: str, after: int = 0) -> Json:
        return await self.get(session_route(key, "logs"), after=after)

    async def follow_logs(self, key: str) -> AsyncIterator[Json]:
        """Each event once, until the session has ended."""
        seen, ended = 0, False
        while True:
            reply = await self.logs(key, seen)
            seen = reply["eventCount"]
            for event in reply["events"]:
                yield event
            if ended:
                return
            # One more turn follows the end: the events are counted before the session is read.
            if not (ended := bool(reply["session"]["stoppedAt"])):
                await asyncio.sleep(POLL_SECONDS)

    async def transcript(self, key: str) -> str:
        response = await self.send("GET", self._path(session_route(key, "transcript")))
        return self.require_success(response).text

    async def checkpoints(self, key: str) -> Json:
        self.require_person()
        return await self.get(session_route(key, "checkpoints"))

    async def checkpoint(self, key: str, note: str) -> Json:
        self.require_person()
        path = self._path(session_route(key, "checkpoints"))
        return await self.call("POST", path, query={"note": note})

    async def restore(self, key: str, checkpoint: str) -> Json:
        self.require_person()
        return await self.post(session_route(key, "checkpoints", clean_id(checkpoint), "restore"))

    # Cards

    async def cards(
        self, search: str, *, limit: int | None, lane: str | None = None, archived: bool = False
    ) -> tuple[list[Json], bool]:
        """The newest, and whether there are more."""
        found: list[Json] = []
        query = {"q": search, "lane": cards.lane_named(lane), "archived": archived}
        async for page in self._pages("/cards", **query):
            found += page["cards"]
            if limit and len(found) >= limit:
                return found[:limit], bool(found[limit:] or page["next"])
        return found, False

    async def card(self, key: str) -> Json:
        return dict((await self.get(card_route(key)))["card"])

    async def changes(self, key: str, attempt: int | None) -> Json:
        return await self.get(card_route(key, "changes"), attempt=attempt)

    async def create_card(self, *, start: bool, **fields: object) -> Json:
        card: Json = (await self.post("/cards", **fields))["card"]
        try:
            return await self.act_on_card(card["id"], "start") if start else card
        except Failure as failure:
            raise type(failure)(f"{card['id']} was made, but not started: {failure}") from failure

    async def act_on_card(self, key: str, action: str, /, **fields: object) -> Json:
        route, action = card_route(key, "actions"), action.replace("-", "_")
        return dict((await self.post(route, **fields | {"action": action}))["card"])

    async def approve_card(self, key: str, commit: str | None) -> Json:
        """`commit` may be abbreviated. The server takes an empty one to mean any."""
        if commit is not None:
            if not re.fullmatch(r"[0-9a-f]{7,64}", commit := commit.strip().lower()):
                raise Misuse("The commit must be a SHA, of at least 7 digits.")
            present = (await self.card(key))["changes"]["commit"] or ""
            commit = present if present.startswith(commit) else commit
        return await self.act_on_card(key, "approve", commit=commit)

    async def follow_card(self, key: str) -> AsyncIterator[Json]:
        """The card, again and again, until it is done or needs a person."""
        while True:
            card = await self.card(key)
            if not (cards.is_busy(card) or await self._is_saving(card)):
                card = await self.card(key)  # With whatever has just been saved.
                if not cards.is_busy(card):
                    yield card
                    return
            yield card
            await asyncio.sleep(POLL_SECONDS)

    async def _is_saving(self, card: Json) -> bool:
        """A run that is stopped ends at once, and its session then saves the work."""
        if key := (card["run"] or {}).get("sessionId"):
            with suppress(Missing, NotAllowed):
                return bool((await self.session(key))["status"] == "stopping")
        return False

    # Repos

    async def repos(self) -> list[str]:
        """The preferred one comes first."""
        return list((await self.get("/state" if self.is_agent else "/repos"))["repos"])

    async def repo_at(self, addresses: list[str]) -> str | None:
        return (await self.get("/repos/match", address=addresses))["repo"] or None

    async def remove_repo(self, name: str) -> None:
        await self.change("DELETE", f"/admin/repos/{quote(name.strip(), safe='')}")


def given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def clean_id(key: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", key.strip(), re.ASCII):
        raise Misuse(f"“{key}” is not an id.")
    return key.strip()


def full_id(key: str, prefix: str) -> str:
    """Its number alone will do."""
    key = clean_id(key).upper()
    return f"{prefix}-{key}" if key.isdecimal() else key


def session_route(key: str, *rest: str) -> str:
    return "/".join([SESSIONS, full_id(key, "IS"), *rest])


def card_route(key: str, *rest: str) -> str:
    return "/".join(["/cards", full_id(key, "CY"), *rest])
