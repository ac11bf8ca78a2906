"""Events that share their keys, held as a tuple each: making and reading a dict costs more than scoring it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import Any, overload

_Event = dict[str, Any]


@dataclass(frozen=True)
class Table(Sequence[_Event]):
    """Each event that is taken from it is a new dict, in which a missing value is None."""

    positions: Mapping[str, int]
    """Where in a row each key's value stands."""
    rows: Sequence[Sequence[Any]]
    most_bytes: int | None = None
    """No event is longer as JSON. None where that is not known, or where values may be nested."""

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> _Event: ...
    @overload
    def __getitem__(self, index: slice) -> "Table": ...
    def __getitem__(self, index: int | slice) -> "_Event | Table":
        return replace(self, rows=self.rows[index]) if isinstance(index, slice) else self._event(self.rows[index])

    def __iter__(self) -> Iterator[_Event]:
        return map(self._event, self.rows)

    def _event(self, row: Sequence[Any]) -> _Event:
        return {key: row[position] for key, position in self.positions.items()}


def column(events: Sequence[_Event], key: str) -> list[Any]:
    """Each event's value, or None."""
    if not isinstance(events, Table):
        return [event.get(key) for event in events]
    if key not in events.positions:
        return [None] * len(events)
    return list(map(itemgetter(events.positions[key]), events.rows))


def take_column(events: Sequence[_Event], key: str) -> tuple[list[Any], Sequence[_Event]]:
    """The column, and the events without it. Dicts lose the key in place."""
    if not isinstance(events, Table):
        return [event.pop(key, None) for event in events], events
    others = {name: position for name, position in events.positions.items() if name != key}
    return column(events, key), replace(events, positions=others)


def joined(parts: Sequence[Sequence[_Event]]) -> Sequence[_Event]:
    tables = [part for part in parts if isinstance(part, Table)]
    if not tables or len(tables) < len(parts) or any(table.positions != tables[0].positions for table in tables):
        return list(chain.from_iterable(parts))
    return Table(tables[0].positions, list(chain.from_iterable(table.rows for table in tables)))
