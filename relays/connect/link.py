"""How much a viewer's connection carries, measured from when it acknowledges updates."""

import math
from collections import deque
from statistics import median_high

SMALLEST_SAMPLE = 1500  # Smaller updates tell the delay, not the throughput.
FIRST_WINDOW = 64 * 1024
MOST_UPDATES_PER_SECOND = 60
LONGEST_QUEUE_SECONDS = 0.1


class Link:
    def __init__(self, round_trip: float) -> None:
        self._in_flight: deque[tuple[int, float]] = deque()
        self._samples: deque[float] = deque(maxlen=9)
        self._round_trip = round_trip
        self._last_acknowledged = 0.0

    @property
    def throughput(self) -> float:
        """Bytes per second. The median, so that one pause of the viewer changes nothing."""
        return median_high(self._samples) if self._samples else math.inf

    @property
    def has_room(self) -> bool:
        """A long path may hold many updates, but none should queue: it would arrive stale."""
        window = FIRST_WINDOW
        if self._samples:
            window = int(self.throughput * (self._round_trip + LONGEST_QUEUE_SECONDS))
        queued = sum(size for size, _ in self._in_flight)
        most = 2 + self._round_trip * MOST_UPDATES_PER_SECOND
        return queued <= window and len(self._in_flight) < most

    def sent(self, size: int, now: float) -> None:
        self._in_flight.append((size, now))

    def acknowledged(self, now: float) -> None:
        if not self._in_flight:
            return
        size, sent_at = self._in_flight.popleft()
        self._round_trip = min(self._round_trip, now - sent_at)
        if size >= SMALLEST_SAMPLE:
            began = max(sent_at + self._round_trip, self._last_acknowledged)
            self._samples.append(size / max(now - began, 1e-4))
        self._last_acknowledged = now
