"""One session as the gateway sees it: what it may reach, and where its doings are noted."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

from sessions.host.latest_order import LatestOrder
from sessions.host.machine import Machine
from sessions.host.paths import SessionFiles, read_message
from sessions.host.reporter import Reporter
from sessions.host.repositories import Repositories
from sessions.wire.job import Job
from sessions.wire.orders import Egress

JUDGEMENT_SECONDS, FRESH_ORDER_SECONDS = 2, 15
CUT_OFF = "Crabfleet cannot be reached just now; try again later"


class SessionCaller:
    def __init__(
        self,
        machine: Machine,
        files: SessionFiles,
        order: LatestOrder,
        reporter: Reporter,
        tell_keeper: Callable[[dict[str, object]], None],
    ) -> None:
        self._machine, self._files, self._tell_keeper = machine, files, tell_keeper
        self._order, self._reporter = order, reporter
        self.session_id = files.session_id
        self.web = machine.web.for_agents
        self.ledger = reporter.ledger

    @cached_property
    def repositories(self) -> Repositories:
        return Repositories(self._machine, read_message(self._files.job, Job), self.ledger)

    def note_refusal(self, reason: str) -> None:
        self._reporter.note_refusal(reason)
        self._tell_keeper({"refused": reason})

    async def doubt(self) -> str:
        """Why it may change nothing upstream. Cut off, it cannot know that its work has moved."""
        try:
            order = await asyncio.wait_for(self._order.fetch(), FRESH_ORDER_SECONDS)
        except TimeoutError:
            return CUT_OFF if self._machine.address else ""
        return "" if order else "this session is over, and its work may have moved elsewhere"

    async def egress(self, *, fresh: bool = False) -> Egress:
        """Keys are refreshed in the background, so that the agent goes on while web is away."""
        order = self._order
        if fresh:
            with suppress(TimeoutError):
                await asyncio.wait_for(order.fetch(), FRESH_ORDER_SECONDS)
        if order.known and order.known.egress.pause_reason:
            self._reporter.note_spending()  # The budget may have been raised since.
        elif order.is_stale:
            order.wanted.set()
        with suppress(TimeoutError):  # The last reply may have used up a budget.
            await asyncio.wait_for(self._reporter.spending_judged.wait(), JUDGEMENT_SECONDS)
        return (await order.current()).egress
