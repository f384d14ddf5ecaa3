"""Rate control: ladders of quality, climbed by what the link was measured to carry."""

import math
from statistics import median_low
from typing import NamedTuple

from relays.rfb.protocol import Mode


class Goal(NamedTuple):
    top_rung: int
    frames_per_second: int  # Quality gives way when the link cannot carry this many.
    refine_seconds: float  # How long a lossy area stands still before it is sent exactly.


GOALS = {
    Mode.SHARP: Goal(0, 5, 0.3),
    Mode.AUTO: Goal(1, 24, 0.3),
    Mode.SMOOTH: Goal(2, 60, 1.0),
}
CRFS = [14, 19, 24, 29, 34, 39]
JPEG_QUALITIES = [95, 80, 60, 40, 25, 15]
SHRINK_PER_RUNG = 2.2  # At most.
HEADROOM = 0.8
# A step restarts the video encoder, which costs a key frame.
SECONDS_BEFORE_DOWN, SECONDS_BEFORE_UP = 1, 3


class Ladder:
    def __init__(self, rungs: list[int], goal: Goal) -> None:
        self._rungs = rungs[goal.top_rung :]
        self._goal = goal
        self._step = 0
        self._sizes: list[int] = []
        self._since = 0.0

    @property
    def rung(self) -> int:
        return self._rungs[self._step]

    def adapt(self, size: int, throughput: float, now: float) -> None:
        """Take note of one update of `size` bytes."""
        if not self._sizes:
            self._since = now
        self._sizes = [*self._sizes[-14:], size]
        if len(self._sizes) < 3 or throughput == math.inf:
            return
        # The median, because key frames are huge.
        load = median_low(self._sizes) * self._goal.frames_per_second / throughput
        if load > 1 and now - self._since >= SECONDS_BEFORE_DOWN:
            self._move(math.ceil(math.log(load, SHRINK_PER_RUNG)))
        elif load < HEADROOM and now - self._since >= SECONDS_BEFORE_UP:
            self._move(-math.floor(math.log(HEADROOM / load, SHRINK_PER_RUNG)))

    def _move(self, down: int) -> None:
        step = min(max(self._step + down, 0), len(self._rungs) - 1)
        if step != self._step:
            self._step, self._sizes = step, []


class Quality:
    def __init__(self, mode: Mode = Mode.AUTO) -> None:
        self.mode = mode
        self.goal = GOALS[mode]
        self.crf = Ladder(CRFS, self.goal)
        self.jpeg = Ladder(JPEG_QUALITIES, self.goal)
