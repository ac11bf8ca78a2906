"""An estimate with its 95% interval."""

from typing import NamedTuple


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    def scaled(self, factor: float, offset: float = 0.0) -> Interval:
        return Interval(*(float(offset + factor * bound) for bound in self))

    def hull(self, other: Interval) -> Interval:
        """Wide enough for both."""
        return Interval(self.estimate, min(self.low, other.low), max(self.high, other.high))

    def clipped(self, least: float, most: float) -> Interval:
        """One that lies wholly outside is first moved in, or it would close on the limit and pass for exact."""
        width = self.high - self.low
        low, high = (most - width, most) if self.low >= most else (self.low, self.high)
        low, high = (least, least + width) if self.high <= least else (low, high)
        return Interval(*(float(min(max(bound, least), most)) for bound in (self.estimate, low, high)))
