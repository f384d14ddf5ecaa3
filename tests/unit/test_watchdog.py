"""A sandbox at rest is left alone, until there is a sign that it may not be."""

import asyncio
from types import SimpleNamespace

import pytest

from admin_policy.datadir import DataDir
from sessions.host.keeper import watchdog
from sessions.host.keeper.gauges import Reading
from sessions.host.sandbox import Sandbox
from sessions.wire.job import Job


@pytest.mark.parametrize(("sign", "noticed_at"), [("memory", 23), ("output", 23), ("none", 26)])
def test_a_runaway_that_wakes_from_rest_is_caught(tmp_path, monkeypatch, sign, noticed_at):
    now, readings = 0, []
    activity = SimpleNamespace(last_output_at=0, last_input_at=0)

    async def next_tick(seconds):
        nonlocal now
        now += seconds
        activity.last_output_at = now if sign == "output" and now > 22 else 0

    def read(limit):
        readings.append(now)
        return Reading(memory_mb=2000 if now > 22 else 10, processes=2, cpu_seconds=1)

    monkeypatch.setattr(watchdog, "next_tick", next_tick)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: now, time=lambda: now))
    sandbox = Sandbox(DataDir(tmp_path), Job("IS-1", "workspace", memory_mb=1000))
    dog = watchdog.Watchdog(sandbox, activity, lambda: 0)
    dog._available_mb = lambda: 5000 if sign == "memory" and now > 22 else 7000

    breach = asyncio.run(dog._poll(SimpleNamespace(read=read, listening_ports=lambda _: [])))

    assert (breach.limit, now) == ("memory", noticed_at)
    assert [moment for moment in readings if 6 < moment <= 22] == [16]
