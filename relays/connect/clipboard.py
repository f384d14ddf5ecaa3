"""The machine's one clipboard, kept level with every viewer's. View-only stops both ways."""

import asyncio
import logging
import subprocess
from typing import TYPE_CHECKING

from relays.connect.screens import Screen
from relays.rfb.protocol import LONGEST_CLIPBOARD

if TYPE_CHECKING:
    from relays.connect.share import Share

FAILURES = (OSError, RuntimeError, subprocess.TimeoutExpired)

logger = logging.getLogger(__name__)


class Clipboard:
    def __init__(self, share: "Share", screen: Screen) -> None:
        self._share = share
        self._screen = screen
        self._changed = asyncio.Event()
        self._busy = asyncio.Lock()
        self._complaint = ""

    def host_changed(self) -> None:
        self._changed.set()

    async def viewer_copied(self, text: str) -> None:
        if self._share.view_only:
            return
        async with self._busy:
            try:
                await asyncio.to_thread(self._screen.write_clipboard, text)
            except FAILURES as error:
                self._complain(error)
            self._spread(text)

    async def run(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            async with self._busy:
                try:
                    self._spread(await asyncio.to_thread(self._screen.read_clipboard))
                except FAILURES as error:
                    self._complain(error)

    def _spread(self, text: str | None) -> None:
        if text is None or self._share.view_only:
            return
        if len(text.encode()) > LONGEST_CLIPBOARD:
            logger.warning("The clipboard holds over 1 MiB, so viewers do not get it.")
            return
        for viewer in self._share.viewers:
            viewer.copied(text)

    def _complain(self, error: Exception) -> None:
        if str(error) != self._complaint:
            self._complaint = str(error)
            logger.warning("The clipboard cannot be shared: %s", error)
