"""Encodes all number fields of an object at once. This is the scorer's hot path."""

import math
import struct
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import EventBatch
from labelsieve.streams.encoding.fields import VALUES_AT_ONCE, Block, Number, Presence
from labelsieve.streams.encoding.scaling import Standardiser
from labelsieve.streams.values import Floats, as_number

_Layout = tuple[Callable[[Any], Any], NDArray[np.intp] | None]
"""What takes the numbers from a row, and the order to put them in."""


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
        self._get = _getter(keys)
        self._last_layout: tuple[object, _Layout | None] = None, None
        self._pack = struct.Struct(f"{len(keys)}d").pack
        self._all_missing = array("d", [math.nan] * len(keys))
        self._standardise = Standardiser([field.scale for field in numbers])
        codes = {field.path[-1]: field.scale.sentinel for field in numbers if field.scale.sentinel is not None}
        self._sentinels = np.array([codes.get(key, math.nan) for key in keys]) if codes else None
        self._watched = np.array([self._positions[field.path[-1]] for field in presences], np.int64)
        self._marks_missing = np.array([field.marks_missing for field in presences])

    def encode(self, holders: Sequence[Event], out: Block) -> None:
        count, step = self._number_count, VALUES_AT_ONCE // self.width + 1
        for start, raw in zip(range(0, len(holders), step), self._read(holders, step), strict=True):
            raw = raw if self._sentinels is None else np.where(raw == self._sentinels, np.nan, raw)
            out[start : start + step, :count] = self._standardise(raw[:, :count])
            if count < self.width:
                out[start : start + step, count:] = np.isfinite(raw[:, self._watched]) != self._marks_missing

    def _read(self, holders: Sequence[Event], step: int) -> Iterator[Floats]:
        """The keys' values, `step` events at a time."""
        starts = range(0, len(holders), step)
        if not (isinstance(holders, EventBatch) and (layout := self._layout_of(holders.positions))):
            yield from (self._matrix(list(holders[at : at + step]), self._get, self._odd_event) for at in starts)
            return
        get, order = layout
        for at in starts:
            raw = self._matrix(holders.rows[at : at + step], get, lambda row: self._odd_values(get(row)))
            yield raw if order is None else raw.take(order, axis=1)

    def _layout_of(self, positions: Mapping[str, int]) -> _Layout | None:
        """None if a key is missing. A decoder gives batch after batch the same positions."""
        known, layout = self._last_layout
        if positions is known:
            return layout
        layout = None
        if positions.keys() >= self._positions.keys():
            wanted = [positions[key] for key in self._keys]
            taken = sorted(wanted)
            # One slice of a row is twice as quick as picking its values, and columns are put in order afterwards.
            get = itemgetter(slice(taken[0], taken[-1] + 1)) if taken[-1] - taken[0] < len(taken) else _getter(taken)
            layout = get, None if wanted == taken else np.searchsorted(taken, wanted)
        self._last_layout = positions, layout
        return layout

    def _matrix(self, holders: Sequence[Any], get: Callable[[Any], Any], odd: Callable[[Any], Any]) -> Floats:
        rows: list[Any] = []
        packed = starmap(self._pack, map(get, holders))
        while len(rows) < len(holders):
            try:
                rows.extend(packed)
            except KeyError, struct.error, OverflowError:
                # The list keeps what came before, and the iterator goes on after the odd one.
                rows.append(odd(holders[len(rows)]))
        return np.frombuffer(b"".join(rows)).reshape(len(rows), -1)

    def _odd_event(self, holder: Event) -> bytes | array[float]:
        if 2 * len(holder) > len(self._keys):
            return self._odd_values(map(holder.get, self._keys))
        row = self._all_missing[:]
        for key, value in holder.items():
            if key in self._positions:
                row[self._positions[key]] = as_number(value)
        return row

    def _odd_values(self, values: Any) -> bytes:
        return self._pack(*[value if type(value) is float else as_number(value) for value in values])


def _getter(keys: Sequence[Any]) -> Callable[[Any], Any]:
    return itemgetter(*keys) if len(keys) > 1 else lambda holder: (holder[keys[0]],)
