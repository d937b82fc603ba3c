"""How many calls may be under way at once."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GROWTH_PER_REPLY = 0.25


class Throttle:
    """One call until the first is answered, so a bad setting costs one. Half after a rate limit."""

    def __init__(self, most: int) -> None:
        self._most, self._limit, self._in_flight = most, 1.0, 0
        self._untested, self._last_cut = True, float("-inf")
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < int(self._limit))
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(max(0, int(self._limit) - self._in_flight))

    def speed_up(self) -> None:
        with self._changed:
            wanted = self._most if self._untested else self._limit + GROWTH_PER_REPLY
            self._limit, self._untested = min(wanted, self._most), False

    def slow_down(self, sent: float) -> None:
        """Calls sent before the last cut belong to one burst of refusals, which counts once."""
        with self._changed:
            if sent > self._last_cut:
                self._limit, self._last_cut = max(1, self._limit / 2), time.monotonic()
            self._untested = False
