"""The live switches, typed into the terminal that runs the share."""

import asyncio
import logging
import os
import signal
import sys
import threading
from contextlib import suppress

from relays.connect.share import Share

HELP = "Type v to switch view-only, a to switch audio, or q to stop; then Enter."

logger = logging.getLogger(__name__)


def attend(share: Share) -> None:
    loop = asyncio.get_running_loop()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(share.stop))
    if sys.platform != "win32":
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)  # In the background, reading would stop us.

    def read() -> None:
        # Not sys.stdin, whose lock a waiting thread would hold while Python exits.
        with suppress(OSError, RuntimeError):
            while typed := os.read(0, 1024):
                for word in typed.decode(errors="replace").lower().split():
                    loop.call_soon_threadsafe(_obey, share, word)

    threading.Thread(target=read, daemon=True).start()
    _show_switches(share)
    logger.info(HELP)


def _obey(share: Share, word: str) -> None:
    match word:
        case "v":
            share.set_view_only(not share.view_only)
            _show_switches(share)
        case "a":
            share.set_audio(not share.audio_on)
            _show_switches(share)
        case "q":
            share.stop()
        case _:
            logger.info(HELP)


def _show_switches(share: Share) -> None:
    states = ("on" if on else "off" for on in (share.view_only, share.audio_on))
    logger.info("View-only is %s. Audio is %s.", *states)
