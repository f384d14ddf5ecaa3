"""A test screen: colour bars, a gradient, and a tone. Keys and clicks leave marks on it."""

import itertools
import time

import numpy as np

from relays.connect.screens import SAMPLE_RATE, SOUND_BLOCK, Cursor, Frame, Sound, Watcher
from relays.connect.screens.common import arrow

BARS = [0xFFFFFF, 0xFFFF00, 0x00FFFF, 0x00FF00, 0xFF00FF, 0xFF0000, 0x0000FF, 0x000000]
MARK = 16
TONE_HZ = 440


def card(width: int = 1280, height: int = 720) -> Frame:
    y, x = np.mgrid[:height, :width]
    bars = np.array(BARS)[x * len(BARS) // width]
    gradient = (x % 256) << 16 | (y % 256) << 8 | (x + y) // 8 % 256
    return np.asarray(np.where(y < height // 2, bars, gradient), np.uint32)


class SyntheticScreen:
    def __init__(self) -> None:
        self._frame = card()
        self._pointer = (0, 0)
        self._clipboard: str | None = None
        self._typed = 0

    def watch(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def show(self, frame: Frame) -> None:
        self._frame = frame
        self._watcher.picture_changed()

    def grab(self) -> Frame:
        return self._frame

    def cursor(self) -> Cursor:
        return arrow()

    def pointer(self) -> tuple[int, int]:
        return self._pointer

    def point(self, x: int, y: int) -> None:
        self._pointer = (x, y)

    def click(self, button: int, down: bool) -> None:
        if down:
            self._mark(*self._pointer, colour=0x808080)

    def press(self, keysym: int, down: bool) -> None:
        if down:
            self._mark(self._typed * MARK % self._frame.shape[1], 0, colour=keysym & 0xFFFFFF)
            self._typed += 1

    def read_clipboard(self) -> str | None:
        return self._clipboard

    def write_clipboard(self, text: str) -> None:
        self._clipboard = text

    def sound(self) -> Sound:
        began = time.monotonic()
        for start in itertools.count(step=SOUND_BLOCK):
            seconds = np.arange(start, start + SOUND_BLOCK) / SAMPLE_RATE
            time.sleep(max(0, began + seconds[-1] - time.monotonic()))
            wave = 0.2 * np.sin(2 * np.pi * TONE_HZ * seconds)
            yield np.stack([wave, wave], axis=1).astype(np.float32)

    def close(self) -> None:
        pass

    def _mark(self, x: int, y: int, colour: int) -> None:
        frame = self._frame.copy()
        frame[y : y + MARK, x : x + MARK] = colour
        self.show(frame)
