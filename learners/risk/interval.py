"""An estimate with its 95% interval."""

from typing import NamedTuple


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    def scaled(self, factor: float, offset: float = 0.0) -> Interval:
        return Interval(*(float(offset + factor * bound) for bound in self))

    def hull(self, other: Interval) -> Interval:
        """Wide enough for both."""
        return Interval(self.estimate, min(self.low, other.low), max(self.high, other.high))

    def clipped(self, least: float, most: float) -> Interval:
        return Interval(*(float(min(max(bound, least), most)) for bound in self))
