"""Seeing one session through on this host: start its keeper, follow it, report its end.

All that matters is in the session's folder, so after a restart a new steward carries on from
whichever step the last one reached.
"""

import asyncio
import logging
import os
import random
import shutil
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import psutil

from admin_policy.datadir import write_atomically
from admin_policy.git import GitError
from sessions.host import copies
from sessions.host.disk import room_in
from sessions.host.launch import launch_keeper
from sessions.host.ledger import Ledger
from sessions.host.machine import Machine
from sessions.host.paths import SessionFiles, read_message, write_message
from sessions.host.preparation import prepare
from sessions.host.probe import NoSandbox
from sessions.host.pulses import is_routine
from sessions.host.repositories import Repositories
from sessions.host.results import final_report
from sessions.host.web import RETRY_AFTER_ERROR_SECONDS
from sessions.wire import packets, unix
from sessions.wire.job import Job, Outcome, Status, Steering, load
from sessions.wire.orders import Changes, Egress, HandInCopy, Order, Report

logger = logging.getLogger(__name__)

MAX_KEEPERS = 3
ORDER_LIFETIME = 10
JUDGEMENT_SECONDS, FRESH_ORDER_SECONDS = 2, 15
# A keeper speaks every ten seconds. One that ignores a stop for this long is killed.
UNRESPONSIVE_SECONDS = 30


class Steward:
    def __init__(self, machine: Machine, session_id: str) -> None:
        self._machine = machine
        self.session_id = session_id
        self.web = machine.web.for_agents
        self._files = SessionFiles(machine.data, session_id)
        self._order: Order | None = None
        self._order_expires = 0.0
        self._keeper: socket.socket | None = None
        self._report: Report | None = None
        self._findings: dict[str, object] = {}
        self._fetching = asyncio.Lock()
        self._has_order = asyncio.Event()
        self._order_wanted = asyncio.Event()
        self._report_wanted = asyncio.Event()
        self._chapters_wanted = asyncio.Event()
        self._stop_wanted = asyncio.Event()
        self.ledger = Ledger(self._files, self._note_spending)
        self._spending_judged = asyncio.Event()
        self._spending_judged.set()
        self.saved = asyncio.Event()
        """Nothing is running, and whatever web has yet to hear is on disk."""

    def sync(self) -> None:
        self._order_wanted.set()

    def stop(self) -> None:
        """Stop on the host's own authority, with no word from web."""
        self._steer(Steering(stop=True))

    async def run(self) -> bool:
        """Returns whether it is wanted again, as a runner's session can be as soon as it ends."""
        if not self._files.root.exists():
            await room_in(self._machine.data.root)
            self._files.root.mkdir()
        self.sync()
        try:
            async with asyncio.TaskGroup() as tasks:
                chores = (self._fetch_orders(), self._tell(), self._keep_handing_in_chapters())
                helpers = [tasks.create_task(chore) for chore in chores]
                report = await self._see_through()
                for helper in helpers:
                    helper.cancel()
        finally:
            self.saved.set()
        await self._hand_in_chapters()
        if self._machine.address and report.result and report.result.changes:
            await self._hand_in_copy(report.result.changes)
        await self._machine.web.report(report)
        is_wanted_again = self._order_wanted.is_set() and self.is_relayed()
        if report.result or not self._files.job.exists():
            shutil.rmtree(self._files.root)
        return is_wanted_again

    def is_relayed(self) -> bool:
        path = self._files.job
        return path.exists() and read_message(path, Job).source != "sandbox"

    async def _see_through(self) -> Report:
        files = self._files
        try:
            if not files.job.exists() and not files.outcome.exists():
                await self._prepare_unless_stopped()
            for _ in range(MAX_KEEPERS):
                if files.outcome.exists():
                    break
                await self._run_keeper()
        except NoSandbox as obstacle:
            return Report(session_id=self.session_id, obstacle=str(obstacle))
        except (GitError, OSError) as error:
            write_message(files.outcome, Outcome("failed", str(error)))
        if not files.outcome.exists():
            last_words = files.log.read_text(errors="replace").strip()
            logger.error("The keeper of %s keeps failing:\n%s", self.session_id, last_words)
            reason = "The session's keeper keeps failing; logs/host.log says why."
            write_message(files.outcome, Outcome("failed", reason))
        if not files.report.exists():
            await room_in(files.root)
            report = await asyncio.to_thread(final_report, self._machine.data, self.session_id)
            write_atomically(files.report, report.model_dump_json().encode())
        return Report.model_validate_json(files.report.read_bytes())

    async def _prepare_unless_stopped(self) -> None:
        preparing = asyncio.create_task(self._prepare())
        stopped = asyncio.create_task(self._stop_wanted.wait())
        await asyncio.wait([preparing, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if preparing.done() or (self._order and self._order.started):
            await preparing
        else:
            preparing.cancel()
            write_message(self._files.outcome, Outcome("stopped"))

    async def _prepare(self) -> None:
        order = await self._current_order()
        if order.job.source != "sandbox":
            write_atomically(self._files.screen, order.earlier_screen.encode())
            write_message(self._files.job, order.job)
            return
        while not order.started and psutil.virtual_memory().available >> 20 < order.reserve_mb:
            await self._machine.web.report(Report(session_id=self.session_id, short_of_memory=True))
            await asyncio.sleep(
                random.uniform(1, 3)
            )  # So that those who wait do not all go at once.
            await self._fetch_order()
            order = await self._current_order()
        for wanted in order.copies:
            await _once_storage_answers(partial(copies.fetch, self._machine, wanted))
        await prepare(self._machine, order)

    async def _hand_in_copy(self, changes: Changes) -> None:
        """Before the report, so that work which people have seen outlives this machine."""
        call = HandInCopy(
            session_id=self.session_id,
            workspace=read_message(self._files.job, Job).workspace,
            base_commit=changes.base_commit,
            head_commit=changes.head_commit,
        )
        if obstacle := await _once_storage_answers(partial(copies.hand_in, self._machine, call)):
            logger.warning("The work of %s is only on this machine: %s", self.session_id, obstacle)

    async def _run_keeper(self) -> None:
        """Follow the session's keeper to its end, starting one if none is alive."""
        process = None
        if not unix.is_locked(self._files.lock):
            await room_in(self._files.root)
            bwrap = Path() if self.is_relayed() else await self._machine.bubblewrap()
            process = launch_keeper(self._machine.data, self.session_id, bwrap)
        with (
            suppress(EOFError, ConnectionError),
            unix.connect(self._files.control_socket, socket.SOCK_SEQPACKET) as keeper,
        ):
            await self._follow(keeper)
        while unix.is_locked(self._files.lock):
            await asyncio.sleep(0.005)
        if process:
            await asyncio.to_thread(process.wait)

    async def _follow(self, keeper: socket.socket) -> None:
        base_branch = read_message(self._files.job, Job).base_branch
        gateway: asyncio.Server | None = None
        self._keeper = keeper
        self._say_where_the_terminal_is()
        try:
            while True:
                try:
                    async with asyncio.timeout(UNRESPONSIVE_SECONDS):
                        message, listeners = await packets.receive(keeper)
                except TimeoutError:
                    if self._stop_wanted.is_set() and (pid := unix.lock_holder(self._files.lock)):
                        os.kill(pid, signal.SIGKILL)
                    continue
                for listener in listeners:
                    sandbox_side = socket.socket(fileno=listener)
                    if gateway:  # Each of the session's sandboxes has its own.
                        gateway.close()
                    gateway = await self._machine.gateway.serve(sandbox_side, self)
                self._note_status(base_branch, load(Status, message))
        finally:
            self._keeper = None
            if gateway:
                gateway.close()

    def _note_status(self, base_branch: str, status: Status) -> None:
        before = self._report and self._report.status
        self._report = Report(session_id=self.session_id, base_branch=base_branch, status=status)
        if before and is_routine(before, status) and self.ledger.findings() == self._findings:
            self._machine.pulses.add(self.session_id, status, self._report_wanted.set)
            self._chapters_wanted.set()
        else:
            self._machine.pulses.withdraw(self.session_id)
            self._report_wanted.set()

    async def _tell(self) -> None:
        """Pass on the latest status. Each report is also the session's heartbeat."""
        told = 0
        while await self._report_wanted.wait():
            self._report_wanted.clear()
            assert self._report
            spending, told = self.ledger.spending(told)
            self._findings = self.ledger.findings()
            news = {"spending": spending, **self._findings}
            if not await self._machine.web.report(self._report.model_copy(update=news)):
                self.sync()
            if not self._spending_judged.is_set() and not self._report_wanted.is_set():
                await self._fetch_order()
                self._spending_judged.set()
            self._chapters_wanted.set()

    async def _keep_handing_in_chapters(self) -> None:
        """Apart from the status, which must go on while storage is away."""
        while await self._chapters_wanted.wait():
            self._chapters_wanted.clear()
            await self._hand_in_chapters()

    async def _hand_in_chapters(self) -> None:
        for path in sorted(self._files.recording.glob("*.gz")):
            await self._machine.web.report(
                Report(session_id=self.session_id, chapter=path.read_bytes())
            )
            path.unlink()

    def _note_spending(self) -> None:
        self._spending_judged.clear()
        self._report_wanted.set()

    async def _fetch_orders(self) -> None:
        while await self._order_wanted.wait():
            self._order_wanted.clear()
            await self._fetch_order()

    async def _fetch_order(self) -> Order | None:
        async with self._fetching:  # One at a time, or an older order could overwrite a newer.
            order = await self._machine.web.order(self.session_id)
        self._steer(order.steering if order else Steering(stop=True))
        if order:
            self._order, self._order_expires = order, time.monotonic() + ORDER_LIFETIME
            self._has_order.set()
            self._say_where_the_terminal_is()
        return order

    def _say_where_the_terminal_is(self) -> None:
        if self._order and self._order.terminal:
            self._tell_keeper({"terminal": self._order.terminal.model_dump()})

    def _tell_keeper(self, message: dict[str, object]) -> None:
        if self._keeper:
            with suppress(OSError):
                packets.send(self._keeper, message)

    def _steer(self, steering: Steering) -> None:
        path = self._files.steering
        current = read_message(path, Steering) if path.exists() else None
        if current and current.stop:  # A stop is never taken back.
            steering = current
        if steering.stop:
            self._stop_wanted.set()
        if steering != current and self._files.root.exists():
            write_message(path, steering)
            self._tell_keeper({})

    async def _current_order(self) -> Order:
        await self._has_order.wait()
        assert self._order
        return self._order

    @cached_property
    def repositories(self) -> Repositories:
        return Repositories(self._machine, read_message(self._files.job, Job), self.ledger)

    def note_refusal(self, reason: str) -> None:
        self.ledger.note_refusal(reason)
        self._report_wanted.set()
        self._tell_keeper({"refused": reason})

    async def doubt(self) -> str:
        """Why it may change nothing upstream. Cut off, it cannot know that its work has moved."""
        try:
            order = await asyncio.wait_for(self._fetch_order(), FRESH_ORDER_SECONDS)
        except TimeoutError:
            return (
                "Crabfleet cannot be reached just now; try again later"
                if self._machine.address
                else ""
            )
        return "" if order else "this session is over, and its work may have moved elsewhere"

    async def egress(self, *, fresh: bool = False) -> Egress:
        """Keys are refreshed in the background, so that the agent goes on while web is away."""
        if fresh:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._fetch_order(), FRESH_ORDER_SECONDS)
        paused = self._order and self._order.egress.pause_reason
        if paused:
            self._note_spending()  # The budget may have been raised since.
        elif time.monotonic() > self._order_expires:
            self.sync()
        with suppress(TimeoutError):  # The last reply may have used up a budget.
            await asyncio.wait_for(self._spending_judged.wait(), JUDGEMENT_SECONDS)
        return (await self._current_order()).egress


async def _once_storage_answers(attempt: Callable[[], Awaitable[str | None]]) -> str | None:
    while True:
        with suppress(ConnectionError):
            return await attempt()
        await asyncio.sleep(RETRY_AFTER_ERROR_SECONDS)
