"""A budget as users write it: a share of events, or a count per period."""

import re
from dataclasses import dataclass
from typing import Self

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_FORM = re.compile(rf"(\d+\.?\d*(?:e-\d+)?|\.\d+) *(?:%|/ *({'|'.join(_SECONDS)}))")


@dataclass(frozen=True)
class Rate:
    per_event: float = 0.0
    per_second: float = 0.0

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _FORM.fullmatch(text.strip().lower())
        if not match:
            raise ValueError(f"write a share such as 3% or a rate such as 2000/day (per {', '.join(_SECONDS)})")
        amount, period = float(match[1]), match[2]
        if period:
            return cls(per_second=amount / _SECONDS[period])
        if amount > 100:
            raise ValueError("a share cannot be more than 100%")
        return cls(per_event=amount / 100)
