"""Telling web that this machine is alive, and how busy it is."""

import asyncio
import os
import shutil
from collections.abc import Callable

import psutil

from sessions.host.machine import Machine
from sessions.host.probe import NoSandbox
from sessions.wire.reports import Load

SECONDS, FIRST_SECONDS = 5, 0.25


async def beat(machine: Machine, sync: Callable[[list[str]], None]) -> None:
    pause = FIRST_SECONDS  # Web starts later, and new sessions pass over a machine not yet heard.
    while True:
        if (session_ids := await machine.web.heartbeat(await _load(machine))) is not None:
            sync(session_ids)
            pause = SECONDS
        await asyncio.sleep(pause)


async def _load(machine: Machine) -> Load:
    load = Load(
        cores=len(os.sched_getaffinity(0)),
        load=os.getloadavg()[0],
        memory_free_mb=psutil.virtual_memory().available >> 20,
        disk_free_mb=min(shutil.disk_usage(machine.data.root).free >> 20, 2**31 - 1),
    )
    try:
        if machine.address:  # Alone, it gets every session regardless.
            await machine.bubblewrap()
    except NoSandbox as obstacle:
        load.obstacle = str(obstacle)
    return load
