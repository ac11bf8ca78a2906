"""An estimate with its 95% interval."""

import math
from typing import NamedTuple


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def scaled(self, factor: float, offset: float = 0.0) -> Interval:
        return Interval(*(float(offset + factor * bound) for bound in self))

    def less(self, other: Interval) -> Interval:
        """The difference, by adding the squares of each side's margins. It is too wide if the two err together."""
        difference = self.estimate - other.estimate
        return Interval(
            difference,
            difference - math.hypot(self.estimate - self.low, other.high - other.estimate),
            difference + math.hypot(self.high - self.estimate, other.estimate - other.low),
        )

    def clipped(self, least: float, most: float) -> Interval:
        return Interval(*(float(min(max(bound, least), most)) for bound in self))
