"""Encodes all number fields of an object at once. This is the scorer's hot path."""

import math
import struct
from array import array
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from labelsieve.streams.decoding import Event
from labelsieve.streams.fields import Block, Number, Presence
from labelsieve.streams.scaling import Standardiser
from labelsieve.streams.values import as_number

_VALUES_AT_ONCE = 32_768
"""Larger temporaries leave the processor's cache and cost page faults."""


class NumberReader:
    """An ordinary event takes two calls into C. Only an odd one has its values visited."""

    def __init__(self, fields: Sequence[Number | Presence]) -> None:
        numbers = [field for field in fields if isinstance(field, Number)]
        presences = [field for field in fields if isinstance(field, Presence)]
        self.fields: list[Number | Presence] = [*numbers, *presences]
        """In the order of their columns."""
        self.width = len(self.fields)
        self._number_count = len(numbers)
        keys = self._keys = list(dict.fromkeys(field.path[-1] for field in self.fields))
        self._positions = {key: position for position, key in enumerate(keys)}
        self._get = itemgetter(*keys) if len(keys) > 1 else lambda holder: (holder[keys[0]],)
        self._pack = struct.Struct(f"{len(keys)}d").pack
        self._all_missing = array("d", [math.nan] * len(keys))
        self._standardise = Standardiser([field.scale for field in numbers])
        self._watched = np.array([self._positions[field.path[-1]] for field in presences], np.int64)
        self._marks_missing = np.array([field.marks_missing for field in presences])

    def encode(self, holders: Sequence[Event], out: Block) -> None:
        get, pack, count = self._get, self._pack, self._number_count
        step = _VALUES_AT_ONCE // self.width + 1
        for start in range(0, len(holders), step):
            rows: list[bytes | array[float]] = []
            for holder in holders[start : start + step]:
                try:
                    rows.append(pack(*get(holder)))
                except (KeyError, struct.error, OverflowError):
                    rows.append(self._odd_row(holder))
            raw = np.frombuffer(b"".join(rows)).reshape(len(rows), -1)
            out[start : start + step, :count] = self._standardise(raw[:, :count])
            if count < self.width:
                out[start : start + step, count:] = np.isfinite(raw[:, self._watched]) != self._marks_missing

    def _odd_row(self, holder: Event) -> "bytes | array[float]":
        if 2 * len(holder) > len(self._keys):
            values = map(holder.get, self._keys)
            return self._pack(*[value if type(value) is float else as_number(value) for value in values])
        row = self._all_missing[:]
        for key, value in holder.items():
            if key in self._positions:
                row[self._positions[key]] = as_number(value)
        return row
