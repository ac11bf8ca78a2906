"""Reads a batch's embeddings into one matrix, without a Python float for each of their numbers."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import simdjson

from labelsieve.streams.values import Floats

SHORTEST_VECTOR = 32
"""Shorter lists of floats stay lists."""
_NULL = msgspec.Raw(b"null")


def vectors_from_json(texts: Sequence[msgspec.Raw | None]) -> Floats | None:
    """None unless each is missing or a flat array of numbers, all of one length."""
    parse: Any = simdjson.Parser().parse
    arrays = [None if text is None or text == _NULL else bytes(text) for text in texts]
    # The parser would flatten arrays of arrays, however deep.
    if any(array.rfind(b"[") for array in arrays if array is not None):
        return None
    try:
        return _stacked([array and memoryview(parse(array).as_buffer(of_type="d")).cast("B") for array in arrays])
    except TypeError, ValueError, RuntimeError:
        return None


def vectors_from_lists(values: Sequence[Any]) -> Floats | None:
    """None unless each is missing or a list of numbers, all of one length."""
    if not set(map(type, values)) <= {list, type(None)}:
        return None
    pack = struct.Struct(f"{max(len(value or ()) for value in values)}d").pack
    try:
        return _stacked([None if value is None else pack(*value) for value in values])
    except struct.error, OverflowError:
        return None


def _stacked(rows: Sequence[Any]) -> Floats | None:
    """From float64 bytes. A row of NaN stands for a missing one."""
    sizes = {len(row) for row in rows if row is not None}
    if len(sizes) != 1 or not (length := sizes.pop() // 8):
        return None
    missing = np.full(length, math.nan).tobytes()
    return np.frombuffer(b"".join([missing if row is None else row for row in rows])).reshape(len(rows), length)
