"""Turns events into the rows of a matrix."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.decoding import Event
from labelsieve.streams.options import EventOptions


class Encoding:
    def __init__(self, numbers: dict[str, Any], categories: dict[str, list[str]]) -> None:
        self._numbers, self._categories = numbers, categories
        self._slots = {}
        fields = list(range(len(numbers)))
        for field, (name, values) in enumerate(categories.items(), len(numbers)):
            self._slots[name] = {value: len(fields) + i for i, value in enumerate(values)}
            fields += [field] * len(values)
        fields = fields or [0]
        rest = len(fields) - len(numbers)
        self.column_kinds = np.array(["number"] * len(numbers) + ["indicator"] * rest)
        self.column_fields = np.array(fields, dtype=np.int64)
        self.centres = np.array([pair[0] for pair in numbers.values()] + [0.0] * rest)
        self.scales = np.array([pair[1] for pair in numbers.values()] + [1.0] * rest)

    def encode(self, events: Sequence[Event]) -> NDArray[np.float32]:
        x = np.zeros((len(events), len(self.centres)), np.float32)
        for j, name in enumerate(self._numbers):
            z = (np.array([_number(event.get(name)) for event in events]) - self.centres[j]) / self.scales[j]
            x[:, j] = np.nan_to_num(z).clip(-50, 50)
        for name, slots in self._slots.items():
            for i, event in enumerate(events):
                if (slot := slots.get(str(event.get(name)))) is not None:
                    x[i, slot] = 1
        return x

    def outdated_by(self, newer: "Encoding") -> bool:
        if self._numbers.keys() != newer._numbers.keys() or self._categories != newer._categories:
            return True
        return bool(np.any(np.abs(np.log(self.scales / newer.scales)) > 0.5))

    def to_json(self) -> bytes:
        return msgspec.json.encode([self._numbers, self._categories])

    @classmethod
    def from_json(cls, data: bytes, options: EventOptions) -> "Encoding":
        return cls(*msgspec.json.decode(data))


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e30 else np.nan


def infer_encoding(sample: Sequence[Event], labelled: Sequence[Event], options: EventOptions) -> Encoding:
    events = list(sample) if len(sample) >= 50 else [*sample, *labelled]
    numbers, categories = {}, {}
    for name in sorted({name for event in events for name in event} - {"id", "label", options.id_field}):
        values = [event[name] for event in events if event.get(name) is not None]
        column = np.array([_number(value) for value in values])
        if np.isfinite(column).sum() > len(values) / 2:
            numbers[name] = (float(np.nanmean(column)), float(np.nanstd(column)) or 1.0)
        else:
            categories[name] = sorted({str(value) for value in values})[:64]
    return Encoding(numbers, categories)
