"""Rate control: a ladder of qualities, climbed by what the link was measured to carry."""

import math
from typing import NamedTuple

from relays.rfb.protocol import Mode


class Rung(NamedTuple):
    crf: int
    jpeg: int


class Goal(NamedTuple):
    best_rung: int
    frames_per_second: int  # Quality gives way when the link cannot carry this many.
    refine_seconds: float  # How long a lossy area stands still before it is sent exactly.


LADDER = [Rung(14, 95), Rung(19, 80), Rung(24, 65), Rung(29, 45), Rung(34, 30), Rung(39, 15)]
GOALS = {
    Mode.SHARP: Goal(0, 5, 0.3),
    Mode.AUTO: Goal(1, 24, 0.3),
    Mode.SMOOTH: Goal(2, 60, 1.0),
}
# A step restarts the video encoder, which costs a key frame.
SECONDS_BEFORE_DOWN, SECONDS_BEFORE_UP = 1, 4
SHRINK_PER_RUNG = 1.7


class Quality:
    def __init__(self) -> None:
        self.choose(Mode.AUTO)

    def choose(self, mode: Mode) -> None:
        self.mode = mode
        self.goal = GOALS[mode]
        self._step = self.goal.best_rung
        self._sizes: list[int] = []
        self._since = 0.0

    @property
    def rung(self) -> Rung:
        return LADDER[self._step]

    def adapt(self, size: int, throughput: float, now: float) -> None:
        """Take note of one lossy update of `size` bytes."""
        if not self._sizes:
            self._since = now
        self._sizes = [*self._sizes[-14:], size]
        if len(self._sizes) < 3:
            return
        usual = sorted(self._sizes)[len(self._sizes) // 2]  # Not the mean: key frames are huge.
        load = usual * self.goal.frames_per_second / throughput
        step = self._step
        if load > 1 and now - self._since >= SECONDS_BEFORE_DOWN:
            step = min(step + math.ceil(math.log(load, SHRINK_PER_RUNG)), len(LADDER) - 1)
        elif load * SHRINK_PER_RUNG < 0.8 and now - self._since >= SECONDS_BEFORE_UP:
            step = max(step - 1, self.goal.best_rung)
        if step != self._step:
            self._step, self._sizes = step, []
