"""Writes rows as JSON Lines, CSV or Parquet. A file appears whole or not at all."""

import csv
import os
import re
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from glob import escape
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from labelsieve.streams.errors import UserError
from labelsieve.streams.files.unpacking import UTF8, is_utf8

Row = Mapping[str, Any]
Rows = Iterable[Row] | Iterable[msgspec.Struct]

_ROWS_PER_WRITE = 500
JSON_LINES = (".jsonl", ".ndjson")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def write_rows(path: Path | None, rows: Rows, encoding: str = UTF8) -> int:
    """Write in the format of the path's suffix, and return the count. None is JSON Lines on standard output."""
    if path is None:
        return _write_json_lines(sys.stdout.buffer, rows)
    suffix = path.suffix.lower()
    if suffix not in (*JSON_LINES, ".csv", ".parquet"):
        raise UserError(f"cannot tell the format of {path}: end its name with .jsonl, .csv or .parquet")
    with replacing(path) as draft:
        if suffix in JSON_LINES:
            with draft.open("wb") as output:
                count = _write_json_lines(output, rows)
        else:
            # A table needs all its columns before its first row, and the rows may not fit in memory.
            with tempfile.TemporaryFile(dir=draft.parent) as spool:
                columns: dict[str, set[str]] = {}
                count = _write_json_lines(spool, _noting_columns(rows, columns))
                spool.seek(0)
                (_write_csv if suffix == ".csv" else _write_parquet)(draft, columns, map(msgspec.json.decode, spool))
        if suffix != ".parquet" and not is_utf8(encoding):
            try:
                draft.write_bytes(draft.read_bytes().decode("utf-8-sig").encode(encoding))
            except UnicodeError:
                raise UserError(f"cannot write {path}: {encoding} lacks some of its characters") from None
        return count


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the path's place if the block succeeds."""
    if path.exists() and not path.is_file():
        raise UserError(f"cannot write {path}: it is a folder or a device, not a file")
    try:
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".labelsieve-") as folder:
            draft = Path(folder, "draft")
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            os.replace(draft, target)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None


def refuse_to_overwrite(output: Path | None, *inputs: Path) -> None:
    for source in inputs:
        if output and output.exists() and source.exists() and output.samefile(source):
            raise UserError(f"writing {output} would overwrite the input {source}")


def csv_cell(value: object) -> str:
    """A value as a spreadsheet must get it: text that it would run as a formula goes behind an apostrophe."""
    if not isinstance(value, str):
        return "" if value is None else msgspec.json.encode(value).decode()
    first = unicodedata.normalize("NFKC", value.lstrip()[:1])
    dangerous = value.startswith(("\t", "\r", "\n")) or first in ("=", "+", "-", "@")
    return f"'{value}" if dangerous and not _NUMBER.fullmatch(value) else value


def _write_json_lines(output: IO[bytes], rows: Iterable[object]) -> int:
    count, remaining = 0, iter(rows)
    while part := list(islice(remaining, _ROWS_PER_WRITE)):
        output.write(msgspec.json.Encoder().encode_lines(part))
        count += len(part)
    return count


def _noting_columns(rows: Rows, columns: dict[str, set[str]]) -> Iterator[Row]:
    for given in rows:
        row = msgspec.to_builtins(given) if isinstance(given, msgspec.Struct) else given
        for name, value in row.items():
            types = columns.setdefault(name, set())
            if value is not None:
                types.add(_column_type(value))
        yield row


def _column_type(value: object) -> str:
    match value:
        case bool():
            return "BOOLEAN"
        case int() if abs(value) < 2**63:
            return "BIGINT"
        case float():
            return "DOUBLE"
        case str():
            return "VARCHAR"
        case list() | tuple() if all(type(each) in (int, float) for each in value):
            return "DOUBLE[]"
    return "JSON"


def _write_csv(path: Path, columns: Mapping[str, set[str]], rows: Iterable[Row]) -> None:
    # The byte order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as output:
        writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(csv_cell, columns))
        for row in rows:
            values = map(row.get, columns)
            writer.writerow(value if type(value) in (int, float) else csv_cell(value) for value in values)


def _write_parquet(path: Path, columns: Mapping[str, set[str]], rows: Iterable[Row]) -> None:
    import duckdb

    # Types are given, not guessed: DuckDB would turn a class named 2024-01-01 into a date.
    types = {f"c{index}": _common_type(seen) for index, seen in enumerate(columns.values())} or {"c0": "VARCHAR"}
    names = ['"' + (name or "_").replace('"', '""').replace("\0", "") + '"' for name in columns or ["id"]]
    selection = ", ".join(f"{key} AS {name}" for key, name in zip(types, names, strict=True))
    lines = path.with_name("rows.jsonl")
    with lines.open("wb") as output:
        _write_json_lines(output, (dict(zip(types, map(row.get, columns), strict=False)) for row in rows))
    source = "read_json($source, format = 'newline_delimited', columns = $types, hive_partitioning = false)"
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
            database.execute(
                f"COPY (SELECT {selection} FROM {source}) TO $target (FORMAT parquet)",
                {"source": escape(str(lines)), "types": types, "target": str(path)},
            )
    except duckdb.Error as error:
        raise OSError(str(error).splitlines()[0]) from None


def _common_type(seen: set[str]) -> str:
    if seen == {"BIGINT", "DOUBLE"}:
        return "DOUBLE"
    return "JSON" if len(seen) > 1 else next(iter(seen), "VARCHAR")
