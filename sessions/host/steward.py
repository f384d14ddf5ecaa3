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
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from admin_policy.datadir import write_atomically
from admin_policy.git import GitError
from sessions.host import copies
from sessions.host.caller import SessionCaller
from sessions.host.disk import room_in
from sessions.host.latest_order import LatestOrder
from sessions.host.launch import launch_keeper
from sessions.host.machine import Machine
from sessions.host.paths import SessionFiles, read_message, write_message
from sessions.host.preparation import prepare
from sessions.host.probe import NoSandbox
from sessions.host.reporter import Reporter
from sessions.host.results import final_report
from sessions.host.web import RETRY_AFTER_ERROR_SECONDS
from sessions.wire import packets, unix
from sessions.wire.calls import HandInCopy
from sessions.wire.job import Job, Outcome, Status, Steering, load
from sessions.wire.reports import Changes, Report

logger = logging.getLogger(__name__)

MAX_KEEPERS = 3
# A keeper speaks every ten seconds. One that ignores a stop for this long is killed.
UNRESPONSIVE_SECONDS = 30


class Steward:
    def __init__(self, machine: Machine, session_id: str) -> None:
        self._machine = machine
        self._session_id = session_id
        self._files = files = SessionFiles(machine.data, session_id)
        self._keeper: socket.socket | None = None
        self._order = LatestOrder(machine.web, files, self._tell_keeper)
        self._reporter = Reporter(machine, files, self._order)
        self._caller = SessionCaller(machine, files, self._order, self._reporter, self._tell_keeper)
        self.saved = asyncio.Event()
        """Nothing is running, and whatever web has yet to hear is on disk."""

    def sync(self) -> None:
        self._order.wanted.set()

    def stop(self) -> None:
        """Stop on the host's own authority, with no word from web."""
        self._order.steer(Steering(stop=True))

    async def run(self) -> bool:
        """Returns whether it is wanted again, as a runner's session can be as soon as it ends."""
        if not self._files.root.exists():
            await room_in(self._machine.data.root)
            self._files.root.mkdir()
        self.sync()
        try:
            async with asyncio.TaskGroup() as tasks:
                helpers = [
                    tasks.create_task(self._order.keep_fetching()),
                    tasks.create_task(self._reporter.keep_reporting()),
                    tasks.create_task(self._reporter.keep_handing_in_chapters()),
                ]
                report = await self._see_through()
                for helper in helpers:
                    helper.cancel()
        finally:
            self.saved.set()
        await self._reporter.hand_in_chapters()
        if self._machine.address and report.result and report.result.changes:
            await self._hand_in_copy(report.result.changes)
        await self._machine.web.report(report)
        is_wanted_again = self._order.wanted.is_set() and self.is_relayed()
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
            return Report(session_id=self._session_id, obstacle=str(obstacle))
        except (GitError, OSError) as error:
            write_message(files.outcome, Outcome("failed", str(error)))
        if not files.outcome.exists():
            last_words = files.log.read_text(errors="replace").strip()
            logger.error("The keeper of %s keeps failing:\n%s", self._session_id, last_words)
            reason = "The session's keeper keeps failing; logs/host.log says why."
            write_message(files.outcome, Outcome("failed", reason))
        if not files.report.exists():
            await room_in(files.root)
            report = await asyncio.to_thread(final_report, self._machine.data, self._session_id)
            write_atomically(files.report, report.model_dump_json().encode())
        return Report.model_validate_json(files.report.read_bytes())

    async def _prepare_unless_stopped(self) -> None:
        preparing = asyncio.create_task(self._prepare())
        stopped = asyncio.create_task(self._order.stop_wanted.wait())
        await asyncio.wait([preparing, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if preparing.done() or (self._order.known and self._order.known.started):
            await preparing
        else:
            preparing.cancel()
            write_message(self._files.outcome, Outcome("stopped"))

    async def _prepare(self) -> None:
        order = await self._order.current()
        if order.job.source != "sandbox":
            write_atomically(self._files.screen, order.earlier_screen.encode())
            write_message(self._files.job, order.job)
            return
        while not order.started and psutil.virtual_memory().available >> 20 < order.reserve_mb:
            await self._machine.web.report(
                Report(session_id=self._session_id, short_of_memory=True)
            )
            await asyncio.sleep(random.uniform(1, 3))  # Or all who wait would go at once.
            await self._order.fetch()
            order = await self._order.current()
        for wanted in order.copies:
            await _once_storage_answers(partial(copies.fetch, self._machine, wanted))
        await prepare(self._machine, order)

    async def _hand_in_copy(self, changes: Changes) -> None:
        """Before the report, so that work which people have seen outlives this machine."""
        call = HandInCopy(
            session_id=self._session_id,
            workspace=read_message(self._files.job, Job).workspace,
            base_commit=changes.base_commit,
            head_commit=changes.head_commit,
        )
        if obstacle := await _once_storage_answers(partial(copies.hand_in, self._machine, call)):
            logger.warning("The work of %s is only on this machine: %s", self._session_id, obstacle)

    async def _run_keeper(self) -> None:
        """Follow the session's keeper to its end, starting one if none is alive."""
        process = None
        if not unix.is_locked(self._files.lock):
            await room_in(self._files.root)
            bwrap = Path() if self.is_relayed() else await self._machine.bubblewrap()
            process = launch_keeper(self._machine.data, self._session_id, bwrap)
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
        self._order.say_where_the_terminal_is()
        try:
            while True:
                try:
                    async with asyncio.timeout(UNRESPONSIVE_SECONDS):
                        message, listeners = await packets.receive(keeper)
                except TimeoutError:
                    pid = unix.lock_holder(self._files.lock)
                    if pid and self._order.stop_wanted.is_set():
                        os.kill(pid, signal.SIGKILL)
                    continue
                for listener in listeners:
                    sandbox_side = socket.socket(fileno=listener)
                    if gateway:  # Each of the session's sandboxes has its own.
                        gateway.close()
                    gateway = await self._machine.gateway.serve(sandbox_side, self._caller)
                self._reporter.note_status(base_branch, load(Status, message))
        finally:
            self._keeper = None
            if gateway:
                gateway.close()

    def _tell_keeper(self, message: dict[str, object]) -> None:
        if self._keeper:
            with suppress(OSError):
                packets.send(self._keeper, message)


async def _once_storage_answers(attempt: Callable[[], Awaitable[str | None]]) -> str | None:
    while True:
        with suppress(ConnectionError):
            return await attempt()
        await asyncio.sleep(RETRY_AFTER_ERROR_SECONDS)
