"""Holding a session to its limits. Its clock stands still while the machine sleeps."""

import asyncio
import math
import os
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress

from sessions.host.keeper.activity import ActivityWatch
from sessions.host.keeper.gauges import Gauges, disk_mb
from sessions.host.keeper.sandboxed import SandboxError
from sessions.host.keeper.ticks import next_tick
from sessions.host.sandbox import Sandbox
from sessions.wire.job import Breached
from sessions.wire.places import GATEWAY_PORT

POLL_SECONDS = 0.5
DISK_SECONDS = 30
# A sandbox in which nothing has stirred for a while is measured seldom. In between, each tick
# only asks whether the machine's free memory or disk has fallen.
RESTING_AFTER, RESTING_TICK, RESTING_POLL, RESTING_DISK = 5, 1, 10, 600
TYPING_POLL = 3  # Its terminal is in use, but nothing has been computing.
NOTICEABLE_MB = 100
ENDING_SECONDS = 90
AVAILABLE_KB = re.compile(rb"MemAvailable:\s+(\d+)")
BUSY_SHARE = 0.1  # Of one core.
WARNING_SECONDS = 15 * 60
MAX_PORTS = 20
MB = 1024 * 1024


class Breach(SandboxError):
    def __init__(self, limit: Breached, reason: str) -> None:
        super().__init__(reason)
        self.limit = limit


class Watchdog:
    def __init__(
        self, sandbox: Sandbox, activity: ActivityWatch, extensions: Callable[[], int]
    ) -> None:
        self._job, self._activity, self._extensions = sandbox.job, activity, extensions
        self._folders = list(sandbox.writable.values())
        self._door, self._door_touched = sandbox.session.door, 0
        self._extended = 0
        self._began_at = self._busy_at = self._ran_at = time.monotonic()
        self._meminfo = os.open("/proc/meminfo", os.O_RDONLY)
        self._disk_allowed = 0
        self.memory_mb = self.processes = self.disk_mb = 0
        self.expires_at, self.expiring = 0, False
        self.ports: list[int] = []

    async def first_breach(self, gauges: Gauges) -> Breach:
        watches = [asyncio.create_task(each) for each in (self._poll(gauges), self._poll_disk())]
        try:
            return await next(asyncio.as_completed(watches))
        finally:
            for watch in watches:
                watch.cancel()

    async def _poll(self, gauges: Gauges) -> Breach:
        job, cpu_before, processes_before = self._job, 0.0, 0
        self._ran_at = time.monotonic()
        while True:
            elapsed = await self._until_worth_measuring()
            memory, self.processes, cpu = await asyncio.to_thread(gauges.read, job.memory_mb)
            self.memory_mb = int(float(f"{memory:.2g}"))  # Each change is reported.
            if cpu - cpu_before > BUSY_SHARE * elapsed:
                self._busy_at = time.monotonic()
            if has_run := (cpu, self.processes) != (cpu_before, processes_before):
                self._ran_at = time.monotonic()
            # The kernel walks a large table for this, so an idle sandbox is seldom asked.
            if has_run or random.random() < 0.1:
                ports = await asyncio.to_thread(gauges.listening_ports, job.agent)
                self.ports = [port for port in ports if port != GATEWAY_PORT][:MAX_PORTS]
            cpu_before, processes_before = cpu, self.processes
            if memory > job.memory_mb:
                return Breach("memory", f"It used more than its {job.memory_mb:,} MB of memory.")
            if self.processes > job.processes:
                reason = f"It ran more than its {job.processes:,} processes and threads."
                return Breach("processes", reason)
            self._note_desktop_use()
            if breach := self._check_clocks():
                return breach

    async def _until_worth_measuring(self) -> float:
        """Returns how long that took."""
        began, available = time.monotonic(), self._available_mb()
        while True:
            await self._tick()
            elapsed = time.monotonic() - began
            is_in_use = time.monotonic() - self._stirred_at() < RESTING_AFTER
            if (
                not self._is_resting()
                or elapsed >= (TYPING_POLL if is_in_use else RESTING_POLL)
                or self._extensions() != self._extended
                or available - self._available_mb() > NOTICEABLE_MB
            ):
                return max(elapsed, POLL_SECONDS)

    async def _tick(self) -> None:
        await next_tick(RESTING_TICK if self._is_resting() else POLL_SECONDS)

    def _is_resting(self) -> bool:
        """Never when its time is about to run out."""
        is_due = self.expires_at - time.time() < ENDING_SECONDS
        return time.monotonic() - self._ran_at > RESTING_AFTER and not is_due

    def _stirred_at(self) -> float:
        return max(self._ran_at, self._activity.last_output_at, self._activity.last_input_at)

    def _available_mb(self) -> int:
        found = AVAILABLE_KB.search(os.pread(self._meminfo, 256, 0))
        return int(found[1]) // 1024 if found else 0

    def _note_desktop_use(self) -> None:
        """A desktop's input does not pass this keeper, so its bridge touches the door instead."""
        with suppress(FileNotFoundError):
            if (touched := self._door.stat().st_mtime_ns) != self._door_touched:
                self._door_touched, self._busy_at = touched, time.monotonic()

    def _check_clocks(self) -> Breach | None:
        job, now = self._job, time.monotonic()
        if (extensions := self._extensions()) != self._extended:
            self._extended, self._began_at, self._busy_at = extensions, now, now
        active_at = max(self._busy_at, self._activity.last_output_at, self._activity.last_input_at)
        idle_span = job.idle_seconds if job.command else math.inf  # A card's agent is at work.
        ends_at, span, reason = min(
            (
                self._began_at + job.lifetime_seconds,
                job.lifetime_seconds,
                "reached its lifetime of",
            ),
            (active_at + idle_span, idle_span, "was idle for"),
        )
        expiring = ends_at - now < min(WARNING_SECONDS, span / 2)
        expires_at = round(time.time() + ends_at - now)
        if expiring != self.expiring or abs(expires_at - self.expires_at) > 60:
            self.expires_at, self.expiring = expires_at, expiring
        hours = f"{span / 3600:.3g} hour{'' if span == 3600 else 's'}"
        return Breach("time", f"It {reason} {hours}.") if now >= ends_at else None

    async def _poll_disk(self) -> Breach:
        limit = self._job.disk_mb
        while True:
            began, free = time.monotonic(), self._free_mb()
            self.disk_mb = await asyncio.to_thread(disk_mb, self._folders)
            # One that starts over its limit gets some room, so that it can be tidied up.
            self._disk_allowed = self._disk_allowed or max(limit, self.disk_mb + limit // 10)
            if self.disk_mb > self._disk_allowed:
                return Breach(
                    "disk",
                    f"It used more than its {limit:,} MB of disk, so nothing was committed. "
                    "Its files are kept: go on with it, and delete some.",
                )
            # Walking a large tree is slow, so the file system's free space says when to hurry.
            due = began + max(DISK_SECONDS, (time.monotonic() - began) * 20)
            room = self._disk_allowed - self.disk_mb
            await self._tick()
            while free - self._free_mb() <= room and time.monotonic() < (
                due if self._stirred_at() > began else due + RESTING_DISK
            ):
                await self._tick()

    def _free_mb(self) -> int:
        usage = os.statvfs(self._folders[0])
        return usage.f_bavail * usage.f_frsize // MB
