"""Reads the rows of a CSV, TSV, JSON Lines or Parquet file."""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from labelsieve.streams.decoding import Event
from labelsieve.streams.errors import UserError


def read_rows(path: Path, label: str | None = None) -> Iterator[list[Event]]:
    """The file's rows in order, a chunk at a time. With `label`, that column comes under the key "label"."""
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
            reader = "read_json" if ".jsonl" in path.suffixes else "read_csv"
            result = database.execute(f"FROM {reader}(?)", [str(path)])
            names = [column[0] for column in result.description]
            if label is not None:
                if label not in names:
                    raise UserError(f"{path} has no column {label!r}; it has {', '.join(names)}")
                names[names.index(label)] = "label"
            while rows := result.fetchmany(2000):
                yield [dict(zip(names, row, strict=True)) for row in rows]
    except duckdb.Error as error:
        raise UserError(f"cannot read {path}: {error}") from None
