"""A full disk is waited out: a session that failed for it could not even say so."""

import asyncio
import shutil
import time
from pathlib import Path

ENOUGH_BYTES = 16 * 1024 * 1024
RETRY_SECONDS = 0.5


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < ENOUGH_BYTES


async def room_in(folder: Path) -> None:
    while is_full(folder):
        await asyncio.sleep(RETRY_SECONDS)


def block_for_room(folder: Path) -> None:
    while is_full(folder):
        time.sleep(RETRY_SECONDS)
