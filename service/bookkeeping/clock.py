"""The learner's own time. It follows the machine's clock, but not that clock's jumps."""

import time
from collections.abc import Callable

import msgspec

_LONGEST_STEP = 2 * 86_400
"""Seconds. A longer one counts only once the next reading bears it out."""


class ClockBooks(msgspec.Struct):
    time: float | None = None
    reading: float = 0.0
    """The last one that was believed."""
    set_back: float = 0.0
    """Seconds that the clock has gone back. When it jumps forward by as much, it has only been put right."""
    doubting: bool = False

    def advance(self, reading: float) -> float:
        """The time at this reading of the clock. It never falls."""
        if self.time is None:
            self.time = self.reading = reading
        step = reading - self.reading
        undone = min(step, self.set_back) if step >= 0.9 * self.set_back or step < 0 else 0.0
        self.doubting = step - undone > _LONGEST_STEP and not self.doubting
        if not self.doubting:
            self.time, self.reading, self.set_back = self.time + (step - undone), reading, self.set_back - undone
        return self.time


def steady_clock() -> Callable[[], float]:
    """Starts at the time of day, and then takes no notice when that is set."""
    offset = time.time() - time.monotonic()
    return lambda: offset + time.monotonic()
