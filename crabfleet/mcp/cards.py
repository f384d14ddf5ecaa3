"""The tools for cards. Their docstrings are what a model reads."""

import asyncio
from contextlib import suppress
from typing import Any

from admin_policy.text import shorten
from crabfleet.client import Json, cards
from crabfleet.client.api import Client
from crabfleet.client.checkout import Checkout, default_repo
from crabfleet.client.errors import Misuse
from crabfleet.client.particulars import particulars
from crabfleet.mcp.replies import PAGE, Limit, Seconds, page, picked

IN_LISTS = "id title lane repo mode"
DELIVERING = ("approve", "accept")
MAX_TEXT, MAX_FILES = 8000, 100


class CardTools:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def list_repos(self) -> Json:
        """List the repos that agents may work on."""
        return {"repos": await self._client.repos()}

    async def read_inbox(self) -> Json:
        """List the cards and sessions that need the user now."""
        items = (await self._client.get("/inbox"))["items"]
        return {"items": [picked(item, "key kind title reason") for item in items]}

    async def list_cards(
        self, search: str = "", lane: str | None = None, limit: Limit = 50
    ) -> Json:
        """List cards, newest first. The lanes are Todo, Running, Human Review and Done."""
        found, more = await self._client.cards(search, lane=lane, limit=limit)
        rows = [picked(card, IN_LISTS) | {"standing": cards.standing(card)} for card in found]
        return {"cards": rows, "more": more}

    async def get_card(self, card_id: str) -> Json:
        """Show a card: its prompt, its run, the files that it changed, and its delivery."""
        return self._in_full(await self._client.card(card_id))

    async def read_card_diff(
        self, card_id: str, offset: int = 0, attempt: int | None = None
    ) -> Json:
        """Read a card's patch, or that of one `attempt` of a best_of_n, from `offset` on."""
        changes = await self._client.changes(card_id, attempt)
        return page(changes["patch"], offset) | picked(changes, "commit truncated")

    async def create_card(
        self,
        prompt: str,
        start: bool = False,
        repo: str | None = None,
        title: str | None = None,
        branch: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        mode: str | None = None,
        options: dict[str, Any] | None = None,
        workflow: str | None = None,
        depends_on: list[str] | None = None,
        budget_usd: float | None = None,
    ) -> Json:
        """Write a task for an agent, and with `start` run it.

        `repo` is owner/name, and by default the current one. `mode` is solo, best_of_n, council,
        loop or forge, and `options` are that mode's. With `workflow`, the prompt is its arguments.
        """
        if not (repo or cards.makes_own_repo(mode)):
            repo = await default_repo(self._client, Checkout.around())
        card = await self._client.create_card(
            start=start,
            prompt=prompt,
            repo=repo,
            title=title,
            branch=branch,
            agent=agent,
            model=model,
            mode=mode,
            options=options,
            workflow=workflow,
            dependsOn=depends_on,
            budget=budget_usd,
        )
        return self._in_full(card)

    async def act_on_card(
        self,
        card_id: str,
        action: str,
        message: str | None = None,
        lane: str | None = None,
        choice: int | None = None,
        workflow: str | None = None,
    ) -> Json:
        """Do start, stop, retry, follow_up (with `message`), move (with `lane`) or archive.

        Or one of the card's `actions`, such as pick (with `choice`); or run_workflow.
        """
        if action.strip().lower() in DELIVERING:  # A user may allow this tool and not that one.
            raise Misuse("Use approve_card for that.")
        fields = {"message": message, "lane": lane, "choice": choice, "workflow": workflow}
        return self._in_full(await self._client.act_on_card(card_id, action, **fields))

    async def approve_card(self, card_id: str, commit: str) -> Json:
        """Deliver a card's change, which may merge it. `commit` is the one that was reviewed."""
        return self._in_full(await self._client.approve_card(card_id, commit))

    async def wait_for_card(self, card_id: str, seconds: Seconds = 45) -> Json:
        """Wait until a card is done or needs a person."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for _ in self._client.follow_card(card_id):
                    pass
        card = await self._client.card(card_id)
        return self._in_full(card) | {"timedOut": cards.is_busy(card)}

    def _in_full(self, card: Json) -> Json:
        texts = particulars(card, self._client.endpoint.url)
        run, changes = card["run"] or {}, card["changes"]
        return picked(
            card, f"{IN_LISTS} agent workflow policy dependsOn progress delivery usage"
        ) | {
            "prompt": shorten(card["prompt"], MAX_TEXT),
            "run": picked(run, "status waitingFor error sessionId branch"),
            "actions": cards.steps(card),
            "reply": shorten(cards.last_words(card), MAX_TEXT),
            "particulars": {name: shorten(text, PAGE) for name, text in texts.items()},
            "changes": picked(changes, "commit totals validation note"),
            "files": [file["path"] for file in changes["files"][:MAX_FILES]],
        }
