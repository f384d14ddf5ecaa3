"""Capture and input. Each platform implements `Screen`."""

import os
import sys
from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from relays.connect.errors import CannotShare

Frame = NDArray[np.uint32]  # Rows of 0x??RRGGBB. Never changed once it is handed out.
Sound = Generator[NDArray[np.float32], None, None]  # Blocks of stereo samples, one to a row.
SAMPLE_RATE = 48_000
SOUND_BLOCK = 1024


@dataclass(frozen=True)
class Cursor:
    pixels: Frame  # 0xAARRGGBB, premultiplied.
    hot_x: int
    hot_y: int


class Watcher(Protocol):
    def picture_changed(self) -> None: ...
    def cursor_changed(self) -> None: ...
    def clipboard_changed(self) -> None: ...
    def screen_lost(self) -> None: ...


class Screen(Protocol):
    """`grab`, the clipboard and `sound` run in threads, and the rest in the event loop."""

    def watch(self, watcher: Watcher) -> None:
        """Report changes from now on. One report is enough until the next `grab`."""

    def grab(self) -> Frame:
        """The picture now, without the cursor."""

    def cursor(self) -> Cursor:
        """The cursor's shape now."""

    def pointer(self) -> tuple[int, int]:
        """Where the cursor is, which may be outside this screen."""

    def point(self, x: int, y: int) -> None:
        """Move the cursor."""

    def click(self, button: int, down: bool) -> None:
        """Buttons are numbered as in X: left, middle, right, then the wheel's four ways."""

    def press(self, keysym: int, down: bool) -> None:
        """Give the symbol that the viewer means, whatever the layout here."""

    def read_clipboard(self) -> str | None:
        """None if it holds no text."""

    def write_clipboard(self, text: str) -> None:
        """Replace what the clipboard holds."""

    def sound(self) -> Sound:
        """What the speakers play, as it is played."""

    def close(self) -> None:
        """Undo whatever was changed on the machine."""


def local_screens() -> list[Screen]:
    """This machine's displays, the primary one first."""
    if sys.platform in ("darwin", "win32"):
        from relays.connect.screens import polled

        return list(polled.screens())
    if os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland":
        raise CannotShare("A Wayland desktop cannot be captured. Log in to an X11 session instead.")
    if not os.environ.get("DISPLAY"):
        raise CannotShare("There is no display to share: DISPLAY is not set.")
    try:
        from relays.connect.screens import x11
    except OSError as error:
        raise CannotShare("Capturing X11 needs libxcb. Install it, and try again.") from error
    return list(x11.screens())
