"""Streams the rows of a CSV, TSV, JSON Lines or Parquet file, gzipped or not, through DuckDB."""

import glob
import gzip
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from labelsieve.streams.decoding.decoder import Event, standard_json
from labelsieve.streams.decoding.event_batch import keys_of, take_column
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.files.columns import LABEL, find_column, missing_column
from labelsieve.streams.files.delimited import read_delimited

_MOST_ROWS_PER_CHUNK = 2000
_BYTES_PER_CHUNK = 4_000_000
_MOST_NAMES = 1000
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
_JSON_LINES = "FROM read_ndjson_objects(?, ignore_errors = true, hive_partitioning = false)"
"""A malformed line comes as NULL, so that its number is known."""
_AS_JSON = {
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".json": "FROM read_json_objects(?, format = 'auto', hive_partitioning = false)",
    ".parquet": "SELECT to_json(struct_pack(*COLUMNS(*))) FROM read_parquet(?, hive_partitioning = false)",
}
"""The query that gives each row as a JSON text, by suffix. Any other file is delimited text."""
_SPREADSHEETS = (".xlsx", ".xls", ".ods")

_decode_json = msgspec.json.Decoder().decode


def read_rows(path: Path, label: str | None = None) -> Iterator[list[Event]]:
    """As `read_chunks`, in dicts that the caller may change."""
    return map(list, read_chunks(path, label))


def read_chunks(path: Path, label: str | None = None) -> Iterator[Sequence[Event]]:
    """The file's rows in order, a chunk at a time. Raises UserError, possibly after some chunks.

    With `label`, that column comes under the key "label", which is None in a row that has none.
    """
    try:
        chunks = filter(None, _read(path, label))
        yield from chunks if label is None else map(_without_votes, chunks)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    except (UserError, duckdb.Error, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {str(error).splitlines()[0]}") from None


def _without_votes(rows: Sequence[Event]) -> Sequence[Event]:
    """In a file from `labelsieve export` they would give the label away."""
    return take_column(rows, "votes")[1] if keys_of(rows[:1]) >= {"id", "kind", "probability", "votes"} else rows


def _read(path: Path, label: str | None) -> Iterator[Sequence[Event]]:
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if path.stat().st_size == 0 and path.is_file():
        raise UserError("the file is empty")
    if not path.is_file():
        raise UserError("it is a folder or a pipe, not a file")
    if suffix in _SPREADSHEETS:
        raise UserError("save the spreadsheet as CSV")
    with ExitStack() as stack:
        if name.endswith(".parquet.gz"):
            # Parquet is read from its end, which a gzip stream cannot seek to.
            unpacked = stack.enter_context(tempfile.NamedTemporaryFile(suffix=suffix))
            shutil.copyfileobj(stack.enter_context(gzip.open(path)), unpacked)
            unpacked.flush()
            path = Path(unpacked.name)
        database = stack.enter_context(duckdb.connect(config={**_OFFLINE, "threads": 1}))
        database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
        # DuckDB takes a pattern or an address; an escaped absolute path is neither.
        source = glob.escape(str(path.absolute()))
        if suffix in _AS_JSON:
            yield from _labelled(partial(_read_objects, database, _AS_JSON[suffix], source), label)
        else:
            yield from read_delimited(database, source, label)


def _read_objects(database: duckdb.DuckDBPyConnection, query: str, source: str) -> Iterator[list[Event]]:
    result = database.execute(query, [source])
    count, size = 0, 16
    while fetched := result.fetchmany(size):
        yield [_object(text, number) for number, (text,) in enumerate(fetched, count + 1)]
        count += len(fetched)
        size = min(_BYTES_PER_CHUNK // len(fetched[-1][0]) + 1, _MOST_ROWS_PER_CHUNK)


def _object(text: str | None, number: int) -> Event:
    if text is None:
        raise UserError(f"row {number:,} is not valid JSON")
    try:
        try:
            row = _decode_json(text)
        except ValueError, RecursionError:
            row = _decode_json(standard_json(text.encode()))
    except BadMessageError as error:
        raise UserError(f"row {number:,}: {error.detail}") from None
    if type(row) is not dict:
        raise UserError(f"row {number:,} is not a JSON object")
    return row


def _labelled(read: Callable[[], Iterator[list[Event]]], label: str | None) -> Iterator[list[Event]]:
    if label is None:
        yield from read()
        return
    column = _label_key(read(), label)
    for rows in read():
        for row in rows:
            value = row.pop(column, None)
            row[LABEL] = None if type(value) is str and not value.strip() else value
        yield rows


def _label_key(chunks: Iterator[list[Event]], label: str) -> str:
    """Reads on until a row has the label, since the first rows may have none."""
    seen: dict[str, None] = {}
    for rows in chunks:
        names = dict.fromkeys(name for row in rows for name in row)
        if column := find_column(names, label):
            return column
        seen = dict.fromkeys(islice(seen | names, _MOST_NAMES))
    raise missing_column(seen, label)
