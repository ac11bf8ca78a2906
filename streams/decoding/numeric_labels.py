"""Reads a regression label: one number or several."""

import math
import re

from labelsieve.streams.errors import BadMessageError

MAX_OUTPUTS = 64
LARGEST = 1e100
"""Sums of squared errors stay finite under this size."""
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def numeric_label(label: object, width: int | None = None) -> tuple[float, ...]:
    """The outputs in a number, a numeric string, or an array of them, which a CSV cell spells as "[1, 2]".

    `width` is the number of outputs that the stream's labels have, if that is known yet.
    """
    if isinstance(label, str) and (text := label.strip()).startswith("[") and text.endswith("]"):
        label = text[1:-1].split(",")
    parts = label if isinstance(label, list | tuple) else [label]
    if not 1 <= len(parts) <= MAX_OUTPUTS:
        raise BadMessageError("bad_label", f"a label holds from 1 to {MAX_OUTPUTS} numbers, not {len(parts)}")
    y = tuple(map(_number, parts))
    if width is not None and len(y) != width:
        raise BadMessageError("bad_label", f"earlier labels hold {width} number(s), and this one {len(y)}")
    return y


def _number(value: object) -> float:
    if isinstance(value, str) and _DECIMAL.fullmatch(value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise BadMessageError("bad_label", f"a regression label is a number, and {value!r:.60} is not one")
    if abs(value) > LARGEST or math.isnan(value):
        raise BadMessageError("bad_label", f"a regression label is a finite number of at most {LARGEST:g} in size")
    return float(value)
