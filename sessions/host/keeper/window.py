"""How much output a viewer may have left to draw. Ctrl-C has to wait behind all of it.

A fast viewer needs a lot, or the program waits for it, and so does a distant one. So the window
doubles for as long as a full one is drawn about as soon as the quickest ever was.
"""

import math
import time

from sessions.wire.link import ACK_STEP

SMALLEST, LARGEST = 64 * 1024, 512 * 1024
SLACK_SECONDS = 0.02
REST_SECONDS = 1


class Window:
    def __init__(self) -> None:
        self.size = SMALLEST
        self.undrawn = 0
        self._left_to_time = 0
        self._filled_at = self._rests_until = 0.0
        self._quickest = math.inf

    @property
    def has_room(self) -> bool:
        return self.undrawn < self.size

    def note_sent(self, length: int) -> None:
        self.undrawn += length
        if self.undrawn >= self.size and not self._left_to_time:
            # The last few bytes are acknowledged only when more have followed.
            self._left_to_time, self._filled_at = self.undrawn - ACK_STEP, time.monotonic()

    def note_drawn(self, count: int) -> None:
        self.undrawn = max(0, self.undrawn - count)
        if 0 < self._left_to_time <= count:
            self._adjust(time.monotonic())
        self._left_to_time = max(0, self._left_to_time - count)

    def _adjust(self, now: float) -> None:
        took = now - self._filled_at
        self._quickest = min(self._quickest, took)
        if took > self._quickest + SLACK_SECONDS:
            self.size, self._rests_until = max(self.size // 2, SMALLEST), now + REST_SECONDS
        elif now > self._rests_until:
            self.size = min(self.size * 2, LARGEST)
