"""Reads times, as seconds since 1970."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from labelsieve.streams.values import as_number

_EPOCH_SECONDS = (6e8, 4.2e9)
"""1989 to 2103: narrow enough that a number's size tells seconds from milli-, micro- and nanoseconds."""
_PATTERNS = [
    *(
        date + time
        for date in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%b %d, %Y")
        for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    ),
    "%a, %d %b %Y %H:%M:%S %z",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%d/%b/%Y:%H:%M:%S %z",
]


def as_seconds(value: Any, pattern: str | None = None) -> float:
    """From an epoch number in any usual unit, or a string in `pattern`, by default ISO 8601. Otherwise NaN."""
    number = as_number(value)
    for unit in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS[0] <= number / unit <= _EPOCH_SECONDS[1]:
            return number / unit
    if type(value) is not str or not math.isnan(number):
        return math.nan
    try:
        time = datetime.strptime(value.strip(), pattern) if pattern else datetime.fromisoformat(value.strip())
    except ValueError:
        return math.nan
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def fitting_patterns(values: Sequence[Any]) -> list[str | None]:
    """Those that read the most values, if that is nearly all. 01/02/2024 alone fits two."""

    def count(pattern: str | None, among: Sequence[Any]) -> int:
        return sum(not math.isnan(as_seconds(value, pattern)) for value in among)

    if values and count(None, values) >= 0.9 * len(values):
        return [None]
    # Trying the patterns is slow, and most strings plainly hold no year.
    dated = [value for value in values[:3] if type(value) is str and ("19" in value or "20" in value)]
    counts = {pattern: count(pattern, values) for pattern in _PATTERNS if count(pattern, dated)}
    return [pattern for pattern, found in counts.items() if found >= max(*counts.values(), 0.9 * len(values))]
