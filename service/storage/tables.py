"""The learner's state as it is stored, and the tables that remember which of their rows have changed."""

from collections import UserDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from labelsieve.streams.errors import BadMessageError

FORMAT_VERSION = 2


class SavedState(NamedTuple):
    """All of the state when restoring; what has changed when saving."""

    books: bytes
    """Balances and counters: small, and written with every commit."""
    model: bytes | None
    """None when unchanged or, on restoring, when lost: the model is then fitted again from the entries."""
    entries: dict[str, bytes | None]
    """The rows of all tables. None deletes a row."""

    def copy(self) -> SavedState:
        """For a learner, which empties the entries that it is restored from."""
        return self._replace(entries=dict(self.entries))

    def after(self, changes: SavedState) -> SavedState:
        entries = self.entries | changes.entries
        kept: dict[str, bytes | None] = {key: value for key, value in entries.items() if value is not None}
        return SavedState(changes.books, changes.model or self.model, kept)


class TrackedDict[Row](UserDict[str, Row]):
    """A dict whose changes can be collected. After changing a row in place, `touch` it."""

    def __init__(
        self, name: str, row_type: type[Row], saved: dict[str, bytes | None], vet: Callable[[Row], bool] | None = None
    ) -> None:
        """It takes its rows out of `saved`, so that they are not in memory twice.

        `vet` says whether it has changed a row, or raises BadMessageError.
        """
        self._prefix = f"{name}/"
        decode = msgspec.msgpack.Decoder(row_type).decode
        super().__init__()
        self._changed: set[str] = set()
        self.unreadable: list[tuple[str, bytes, str]] = []
        """The key, the value and the fault of each stored row that was left out. The next changes delete them."""
        for key in [key for key in saved if key.startswith(self._prefix)]:
            if (value := saved.pop(key)) is None:
                continue
            try:
                row = decode(value)
                if vet and vet(row):
                    self._changed.add(key.removeprefix(self._prefix))
                self.data[key.removeprefix(self._prefix)] = row
            except (ValueError, BadMessageError) as error:
                self.unreadable.append((key, value, str(error)))
                self._changed.add(key.removeprefix(self._prefix))
        self._stored = set(self.data) | self._changed
        self.stored_form: Callable[[Row], Row] = lambda row: row

    def __setitem__(self, key: str, row: Row) -> None:
        self.data[key] = row
        self._changed.add(key)

    def __delitem__(self, key: str) -> None:
        del self.data[key]
        if key in self._stored:
            self._changed.add(key)
        else:
            self._changed.discard(key)

    def rows(self) -> list[Row]:
        """In no order that survives a restart."""
        return list(self.data.values())

    def touch(self, key: str) -> None:
        self._changed.add(key)

    def changes(self) -> dict[str, bytes | None]:
        changed, self._changed = self._changed, set()
        deleted = changed - self.data.keys()
        self._stored |= changed
        self._stored -= deleted
        return {
            self._prefix + key: None if key in deleted else msgspec.msgpack.encode(self.stored_form(self.data[key]))
            for key in sorted(changed)
        }


class Store:
    """Opens the tables of one learner and collects their changes."""

    def __init__(
        self, saved: dict[str, bytes | None] | None = None, vet: Callable[[object], bool] | None = None
    ) -> None:
        """`saved` is emptied as the tables are opened."""
        self._saved, self._vet = saved or {}, vet
        self._tables: list[TrackedDict[object]] = []

    def table[Row](self, name: str, row_type: type[Row]) -> TrackedDict[Row]:
        table = TrackedDict(name, row_type, self._saved, self._vet)
        self._tables.append(table)  # type: ignore[arg-type]
        return table

    def revise(self, change: Callable[[object], bool]) -> None:
        """`change` is given every row of every table, and says whether it has changed that row."""
        for table in self._tables:
            for key, row in table.items():
                if change(row):
                    table.touch(key)

    def take_unreadable(self) -> Iterator[tuple[str, bytes, str]]:
        for table in self._tables:
            while table.unreadable:
                yield table.unreadable.pop()

    def changes(self) -> dict[str, bytes | None]:
        self._saved = {}
        return {key: value for table in self._tables for key, value in table.changes().items()}
