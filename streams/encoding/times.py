"""Reads times, as seconds since 1970."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from labelsieve.streams.values import as_number

DAY_FIRST, MONTH_FIRST = "%d/%m", "%m/%d"
_EPOCH_SECONDS = (6e8, 4.2e9)
"""1989 to 2103: narrow enough that a number's size tells seconds from milli-, micro- and nanoseconds."""
_LONGEST = 80
_LIKE_A_TIME = re.compile(
    r"(?i)\d:\d\d|\d/\d\d?/\d|\d\d-\d\d-\d\d|\d{4}[-./]\d\d?[-./]\d|\d[-.]\d\d?[-.]\d{4}"
    r"|\d\w{0,2}[-./ ]+[a-z]{3,9}[-./, ]+\d\d|[a-z]{3}\.? +\d\d?\w{0,2},? \d{4}"
)
"""The library would also take "May", "5" and "1.2.3"."""
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)[-./](\d\d?)[-./]\d\d")
_APACHE_COLON, _GO_SUFFIX = re.compile(r"(?<=/\d{4}):"), re.compile(r"(?<= [-+]\d{4}) .*")
_WITHOUT_A_DATE = datetime(2000, 1, 1)


def as_seconds(value: Any, order: str | None = None) -> float:
    """From an epoch number in any usual unit, or a written time. Otherwise NaN.

    A date such as 1/2/24 needs an `order` that starts with %d or %m, and is NaN if it can only be read the other way.
    """
    if type(value) is str and (":" in value or math.isnan(as_number(value))):
        try:
            return _timestamp(datetime.fromisoformat(value))
        except ValueError:
            return _written(value.strip(), order) if len(value) <= _LONGEST else math.nan
    number = as_number(value)
    for unit in (1, 1e3, 1e6, 1e9):
        if _EPOCH_SECONDS[0] <= number / unit <= _EPOCH_SECONDS[1]:
            return number / unit
    return math.nan


def fitting_orders(values: Sequence[Any]) -> list[str | None]:
    """Those under which the most values are times, if that is nearly all. 01/02/2024 alone fits two."""
    has_order = any(type(value) is str and _DAY_AND_MONTH.search(value[:_LONGEST]) for value in values)
    orders: list[str | None] = [DAY_FIRST, MONTH_FIRST] if has_order else [None]

    def count(order: str | None, among: Sequence[Any]) -> int:
        return sum(not math.isnan(as_seconds(value, order)) for value in among)

    counts = {order: count(order, values) for order in orders if count(order, values[:10])}
    return [order for order, found in counts.items() if found >= max(*counts.values(), 0.9 * len(values))]


@lru_cache(maxsize=4096)
def _written(text: str, order: str | None) -> float:
    if not _LIKE_A_TIME.search(text):
        return math.nan
    from dateutil.parser import parse

    numbers = _DAY_AND_MONTH.search(text)
    day_first = bool(numbers and order and order.startswith("%d"))
    try:
        plain = _GO_SUFFIX.sub("", _APACHE_COLON.sub(" ", text))
        # A zone's name counts as UTC: CST is several zones, and the library would go by this machine's.
        time = parse(plain, default=_WITHOUT_A_DATE, dayfirst=day_first, tzinfos=lambda _, offset: offset or 0)
        # Where the order gives no date, the library tries the other.
        if numbers and (order is None or time.month != int(numbers[1 + day_first])):
            return math.nan
        return _timestamp(time)
    except ValueError, ArithmeticError:
        return math.nan


def _timestamp(time: datetime) -> float:
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
