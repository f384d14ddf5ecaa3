"""Counting how often, and how many at once, within one process. Imports no Django."""

import math
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from admin_policy.errors import TooMany

FEWEST_SWEPT = 1024


class Rate:
    """Each key may spend `burst` at once, and earns it back at `per_second`."""

    def __init__(self, what: str, *, per_second: float, burst: int) -> None:
        self.what, self.per_second, self.burst = what, per_second, burst
        self._repaid_at: dict[Hashable, float] = {}
        self._sweep_above = FEWEST_SWEPT
        self._lock = threading.Lock()

    def spend(self, key: Hashable) -> None:
        """A refusal costs nothing, so whoever waits as told gets in."""
        with self._lock:
            now = time.monotonic()
            owed = max(self._repaid_at.get(key, now) - now, 0)
            if (wait := owed - (self.burst - 1) / self.per_second) > 0:
                raise TooMany(
                    f"too many {self.what}: the limit is {self.per_second:g} a second, "
                    f"after a burst of {self.burst:,}",
                    retry_after=math.ceil(wait),
                )
            self._repaid_at[key] = now + owed + 1 / self.per_second
            if len(self._repaid_at) > self._sweep_above:
                self._repaid_at = {key: at for key, at in self._repaid_at.items() if at > now}
                self._sweep_above = max(FEWEST_SWEPT, 2 * len(self._repaid_at))

    def forget(self) -> None:
        self._repaid_at = {}


class Seats:
    """Each key may hold `limit` at once. For use on one event loop."""

    def __init__(self, what: str, *, limit: int) -> None:
        self.what, self.limit = what, limit
        self._taken: Counter[Hashable] = Counter()

    @contextmanager
    def taken_by(self, key: Hashable) -> Iterator[None]:
        if self._taken[key] >= self.limit:
            raise TooMany(f"too many {self.what}: the limit is {self.limit:,}", retry_after=5)
        self._taken[key] += 1
        try:
            yield
        finally:
            self._taken[key] -= 1
            if not self._taken[key]:
                del self._taken[key]
