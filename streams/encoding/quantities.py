"""Numbers that are not JSON numbers: with a unit, inside a text, or packed in base64."""

import binascii
import math
import re
from typing import Any

from labelsieve.streams.values import as_number

_LONGEST_TEXT, _LONGEST_PACKED = 1000, 24
_NUMBER = re.compile(r"((?<![\w.])[-\u2212][$€£¥]?)?([0-9]+(?:[.,][0-9]+)*) ?([^\W\d_]*)")
_QUANTITY = re.compile(
    r"[-+\u2212]?([$€£¥₹] ?|[A-Z]{3} )?-?(\d+([.,]\d+)?|\d{1,3}((,\d{3})+(\.\d+)?|(\.\d{3})+,\d+))"
    r" ?([$€£¥₹%]|°?[^\W\d_]{1,8}(/[^\W\d_]{1,4})?)?"
)
_DIGITS_AND_MARKS = re.compile(r"[-+0-9., ]")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_FACTORS = {
    **{"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "min": 60.0, "h": 3600.0, "d": 86_400.0},
    **{f"{prefix}b": 1000.0**power for power, prefix in enumerate("kmgt", 1)},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgt", 1)},
    **{"mg": 1e-3, "kg": 1e3, "mm": 1e-3, "cm": 1e-2, "km": 1e3, "k": 1e3},
}
"""So that one field may mix 900ms with 1.2s. Any other unit counts as 1."""


def is_quantity(value: Any) -> bool:
    """Whether it is one number with at most a currency or a unit."""
    return type(value) is str and len(value) < 64 and bool(_QUANTITY.fullmatch(value.strip()))


def unit_of(value: Any) -> str:
    return _DIGITS_AND_MARKS.sub("", value) if type(value) is str else ""


def count_numbers(value: Any) -> int:
    return len(_NUMBER.findall(value[:_LONGEST_TEXT])) if type(value) is str else 0


def as_quantity(value: Any, place: int = 0) -> float:
    """A number, or the one at this place among those in a string; -1 is the last. Otherwise NaN."""
    if not math.isnan(number := as_number(value)) or type(value) is not str:
        return number
    found = _NUMBER.findall(value[:_LONGEST_TEXT])
    if not -len(found) <= place < len(found):
        return math.nan
    minus, digits, unit = found[place]
    if _GROUPED.fullmatch(digits):
        digits = digits.replace(",", "")
    elif "," in digits:
        digits = digits.replace(".", "").replace(",", ".")
    return as_number(".".join(digits.split(".")[:2])) * _FACTORS.get(unit.lower(), 1) * (-1 if minus else 1)


def is_variable_decimal(value: Any) -> bool:
    """Debezium's form for a column without a fixed scale."""
    return type(value) is dict and value.keys() == {"scale", "value"} and type(value["value"]) is str


def as_decimal(value: Any, digits: int) -> float:
    """From Kafka Connect's base64 of a big-endian whole number, of which `digits` are decimals. Otherwise NaN."""
    if is_variable_decimal(value):
        value, digits = value["value"], value["scale"]
    if type(value) is not str:
        return as_number(value)
    try:
        packed = binascii.a2b_base64(value, strict_mode=True) if len(value) <= _LONGEST_PACKED else b""
        return int.from_bytes(packed, signed=True) / 10.0**digits if packed else math.nan
    except ValueError, TypeError, ArithmeticError:
        return math.nan
