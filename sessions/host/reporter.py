"""Telling web how one session is getting on: its status, its spending and its recording."""

import asyncio

from sessions.host.latest_order import LatestOrder
from sessions.host.ledger import Ledger
from sessions.host.machine import Machine
from sessions.host.paths import SessionFiles
from sessions.host.pulses import is_routine
from sessions.wire.job import Status
from sessions.wire.reports import Report


class Reporter:
    def __init__(self, machine: Machine, files: SessionFiles, order: LatestOrder) -> None:
        self._machine, self._files, self._order = machine, files, order
        self._session_id = files.session_id
        self._report: Report | None = None
        self._findings: dict[str, object] = {}
        self._report_wanted = asyncio.Event()
        self._chapters_wanted = asyncio.Event()
        self.ledger = Ledger(files, self.note_spending)
        self.spending_judged = asyncio.Event()
        """Web has heard of all the spending, and the order says what follows from it."""
        self.spending_judged.set()

    def note_status(self, base_branch: str, status: Status) -> None:
        before = self._report and self._report.status
        self._report = Report(session_id=self._session_id, base_branch=base_branch, status=status)
        if before and is_routine(before, status) and self.ledger.findings() == self._findings:
            self._machine.pulses.add(self._session_id, status, self._report_wanted.set)
            self._chapters_wanted.set()
        else:
            self._machine.pulses.withdraw(self._session_id)
            self._report_wanted.set()

    def note_spending(self) -> None:
        self.spending_judged.clear()
        self._report_wanted.set()

    def note_refusal(self, reason: str) -> None:
        self.ledger.note_refusal(reason)
        self._report_wanted.set()

    async def keep_reporting(self) -> None:
        """Pass on the latest status. Each report is also the session's heartbeat."""
        told = 0
        while await self._report_wanted.wait():
            self._report_wanted.clear()
            assert self._report
            spending, told = self.ledger.spending(told)
            self._findings = self.ledger.findings()
            news = {"spending": spending, **self._findings}
            if not await self._machine.web.report(self._report.model_copy(update=news)):
                self._order.wanted.set()
            if not self.spending_judged.is_set() and not self._report_wanted.is_set():
                await self._order.fetch()
                self.spending_judged.set()
            self._chapters_wanted.set()

    async def keep_handing_in_chapters(self) -> None:
        """Apart from the status, which must go on while storage is away."""
        while await self._chapters_wanted.wait():
            self._chapters_wanted.clear()
            await self.hand_in_chapters()

    async def hand_in_chapters(self) -> None:
        for path in sorted(self._files.recording.glob("*.gz")):
            await self._machine.web.report(
                Report(session_id=self._session_id, chapter=path.read_bytes())
            )
            path.unlink()
