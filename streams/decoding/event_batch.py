"""Events that share their keys, held as a tuple each: making and reading a dict costs more than scoring it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import itemgetter
from typing import Any, overload

from labelsieve.streams.values import Floats

NUMBER_BYTES, CHARACTER_BYTES = 26, 6
"""The most that each takes in JSON, with its punctuation."""

_Event = dict[str, Any]


@dataclass(frozen=True, eq=False)
class EventBatch(Sequence[_Event]):
    """Each event that is taken from it is a new dict, in which a missing value is None."""

    positions: Mapping[str, int]
    """Where in a row each key's value stands."""
    rows: Sequence[Sequence[Any]]
    most_bytes: int | None = None
    """No event is longer as JSON. None where that is not known, or where values may be nested."""
    vectors: Mapping[str, Floats] = field(default_factory=dict)
    """Further keys, whose values are embeddings. A missing one is all NaN."""

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> _Event: ...
    @overload
    def __getitem__(self, index: slice) -> EventBatch: ...
    def __getitem__(self, index: int | slice) -> _Event | EventBatch:
        if isinstance(index, slice):
            vectors = {key: matrix[index] for key, matrix in self.vectors.items()}
            return replace(self, rows=self.rows[index], vectors=vectors)
        row = self.rows[index]
        event = {key: row[position] for key, position in self.positions.items()}
        for key, matrix in self.vectors.items():
            event[key] = matrix[index].tolist()
        return event

    def __iter__(self) -> Iterator[_Event]:
        return map(self.__getitem__, range(len(self)))


def column(events: Sequence[_Event], key: str) -> list[Any]:
    """Each event's value, or None."""
    if not isinstance(events, EventBatch) or key in events.vectors:
        return [event.get(key) for event in events]
    if key not in events.positions:
        return [None] * len(events)
    return list(map(itemgetter(events.positions[key]), events.rows))


def take_column(events: Sequence[_Event], key: str) -> tuple[list[Any], Sequence[_Event]]:
    """The column, and the events without it. Dicts lose the key in place."""
    if not isinstance(events, EventBatch) or key in events.vectors:
        dicts = list(events)
        return [event.pop(key, None) for event in dicts], dicts
    others = {name: position for name, position in events.positions.items() if name != key}
    return column(events, key), replace(events, positions=others)


def joined(parts: Sequence[Sequence[_Event]]) -> Sequence[_Event]:
    tables = [part for part in parts if isinstance(part, EventBatch) and not part.vectors]
    if not tables or len(tables) < len(parts) or any(table.positions != tables[0].positions for table in tables):
        return list(chain.from_iterable(parts))
    return EventBatch(tables[0].positions, list(chain.from_iterable(table.rows for table in tables)))


def keys_of(events: Sequence[_Event]) -> set[str]:
    return {*events.positions, *events.vectors} if isinstance(events, EventBatch) else set[str]().union(*events)


def renamed(events: Sequence[_Event], names: Mapping[str, str]) -> Sequence[_Event]:
    """`names` has the new key of each old one that changes."""
    if isinstance(events, EventBatch) and not events.vectors:
        return replace(events, positions={names.get(key, key): at for key, at in events.positions.items()})
    return [{names.get(key, key): value for key, value in event.items()} for event in events]
