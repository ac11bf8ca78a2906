"""The learner's state as it is stored, and the tables that remember which of their rows have changed."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Generic, NamedTuple, TypeVar

import msgspec

FORMAT_VERSION = 2

Row = TypeVar("Row")


class SavedState(NamedTuple):
    """All of the state when restoring; what has changed when saving."""

    books: bytes
    """Balances and counters: small, and written with every commit."""
    model: bytes | None
    """None when unchanged or, on restoring, when lost: the model is then fitted again from the entries."""
    entries: dict[str, bytes | None]
    """The rows of all tables. None deletes a row."""

    def after(self, changes: "SavedState") -> "SavedState":
        entries = self.entries | changes.entries
        kept: dict[str, bytes | None] = {key: value for key, value in entries.items() if value is not None}
        return SavedState(changes.books, changes.model or self.model, kept)


class Table(MutableMapping[str, Row], Generic[Row]):
    """A dict whose changes can be collected. After changing a row in place, `touch` it."""

    def __init__(self, name: str, row_type: type[Row], saved: Mapping[str, bytes | None]) -> None:
        self._prefix = f"{name}/"
        decode = msgspec.msgpack.Decoder(row_type).decode
        self._rows: dict[str, Row] = {
            key.removeprefix(self._prefix): decode(value)
            for key, value in saved.items()
            if value is not None and key.startswith(self._prefix)
        }
        self._stored = set(self._rows)
        self._changed: set[str] = set()

    def __getitem__(self, key: str) -> Row:
        return self._rows[key]

    def __setitem__(self, key: str, row: Row) -> None:
        self._rows[key] = row
        self._changed.add(key)

    def __delitem__(self, key: str) -> None:
        del self._rows[key]
        if key in self._stored:
            self._changed.add(key)
        else:
            self._changed.discard(key)

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self) -> list[Row]:
        """In no order that survives a restart."""
        return list(self._rows.values())

    def touch(self, key: str) -> None:
        self._changed.add(key)

    def changes(self) -> dict[str, bytes | None]:
        changed, self._changed = self._changed, set()
        deleted = changed - self._rows.keys()
        self._stored |= changed
        self._stored -= deleted
        return {
            self._prefix + key: None if key in deleted else msgspec.msgpack.encode(self._rows[key])
            for key in sorted(changed)
        }


class Store:
    """Opens the tables of one learner and collects their changes."""

    def __init__(self, saved: Mapping[str, bytes | None] | None = None) -> None:
        self._saved = saved or {}
        self._tables: list[Table[object]] = []

    def table(self, name: str, row_type: type[Row]) -> Table[Row]:
        table = Table(name, row_type, self._saved)
        self._tables.append(table)  # type: ignore[arg-type]
        return table

    def changes(self) -> dict[str, bytes | None]:
        self._saved = {}
        return {key: value for table in self._tables for key, value in table.changes().items()}
