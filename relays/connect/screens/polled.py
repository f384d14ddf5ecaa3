"""macOS and Windows, through mss and pynput. Neither reports damage, so the screen is polled."""

import asyncio
import threading
from contextlib import suppress

import numpy as np
import pyperclip
from mss import MSS
from pynput import keyboard, mouse

from relays.connect.screens import Cursor, Frame, Sound, Watcher
from relays.connect.screens.common import arrow, capture, speakers
from relays.rfb.host_messages import Rect

BUSY_SECONDS = 1 / 60
QUIET_SECONDS = 1 / 5
CLIPBOARD_SECONDS = 1
UNICODE_KEYSYMS = range(0x1000100, 0x1110000)
BUTTONS = {1: "left", 2: "middle", 3: "right"}
WHEEL = {4: (0, 1), 5: (0, -1), 6: (-1, 0), 7: (1, 0)}
NAMED_KEYS = {
    0xFE20: "tab",
    0xFF08: "backspace",
    0xFF09: "tab",
    0xFF0D: "enter",
    0xFF1B: "esc",
    0xFF63: "insert",
    0xFF8D: "enter",
    0xFFFF: "delete",
    **dict(enumerate(["home", "left", "up", "right", "down", "page_up", "page_down"], 0xFF50)),
    0xFF57: "end",
    **{0xFFBD + number: f"f{number}" for number in range(1, 21)},
    **dict(enumerate(["shift", "shift_r", "ctrl", "ctrl_r"], 0xFFE1)),
    **dict(enumerate(["cmd", "cmd_r", "alt", "alt_r", "cmd", "cmd_r"], 0xFFE7)),
}
KEYPAD_CHARACTERS = range(0xFFAA, 0xFFBA)  # Their low seven bits are ASCII.


def screens() -> list["PolledScreen"]:
    with MSS() as camera:
        monitors = camera.monitors[1:]
    areas = [Rect(each["left"], each["top"], each["width"], each["height"]) for each in monitors]
    # On both systems the primary display is the one at the origin.
    return [PolledScreen(area) for area in sorted(areas, key=lambda a: (a[:2] != (0, 0), a))]


class PolledScreen:
    def __init__(self, area: Rect) -> None:
        self._area = area
        self._camera = MSS()
        self._keyboard = keyboard.Controller()
        self._mouse = mouse.Controller()
        self._closed = threading.Event()
        self._last: Frame = np.zeros((0, 0), np.uint32)

    def watch(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._poll_clipboard, daemon=True).start()

    def grab(self) -> Frame:
        frame = capture(self._camera, self._area)
        pause = QUIET_SECONDS if np.array_equal(frame, self._last) else BUSY_SECONDS
        self._last = frame
        self._loop.call_soon_threadsafe(self._loop.call_later, pause, self._watcher.picture_changed)
        return frame

    def cursor(self) -> Cursor:
        return arrow()

    def pointer(self) -> tuple[int, int]:
        x, y = self._mouse.position
        return int((x - self._area.x) * self._scale), int((y - self._area.y) * self._scale)

    def point(self, x: int, y: int) -> None:
        self._mouse.position = (self._area.x + x / self._scale, self._area.y + y / self._scale)

    def click(self, button: int, down: bool) -> None:
        if button in BUTTONS:
            (self._mouse.press if down else self._mouse.release)(mouse.Button[BUTTONS[button]])
        elif down and button in WHEEL:
            self._mouse.scroll(*WHEEL[button])

    def press(self, keysym: int, down: bool) -> None:
        if keysym in NAMED_KEYS:
            key = getattr(keyboard.Key, NAMED_KEYS[keysym], None)
        else:
            key = _character(keysym)
        if key is not None:
            with suppress(self._keyboard.InvalidKeyException):
                self._keyboard.touch(key, down)

    def read_clipboard(self) -> str | None:
        return str(pyperclip.paste()) or None

    def write_clipboard(self, text: str) -> None:
        pyperclip.copy(text)

    def sound(self) -> Sound:
        return speakers()

    def close(self) -> None:
        self._closed.set()

    @property
    def _scale(self) -> float:
        """Pixels to a point, which is what the pointer moves in."""
        return int(self._last.shape[1]) / self._area.width or 1

    def _poll_clipboard(self) -> None:
        last = None
        while not self._closed.wait(CLIPBOARD_SECONDS):
            with suppress(pyperclip.PyperclipException):  # Another program has it open.
                previous, last = last, pyperclip.paste() or ""
                if previous not in (None, last):
                    self._loop.call_soon_threadsafe(self._watcher.clipboard_changed)


def _character(keysym: int) -> str | None:
    if keysym in KEYPAD_CHARACTERS:
        return chr(keysym & 0x7F)
    if 0x20 <= keysym <= 0xFF or keysym == ord("€") or keysym in UNICODE_KEYSYMS:
        return chr(keysym & 0xFFFFFF)
    return None
