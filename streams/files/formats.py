"""Opens a file with the reader for its name."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.columns import Roles
from labelsieve.streams.files.json_texts import json_texts
from labelsieve.streams.files.unpacking import UTF8, unpacked, utf8_blocks
from labelsieve.streams.files.write import JSON_LINES

if TYPE_CHECKING:
    import duckdb

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_ROWS_PER_CHUNK = 2000
_BYTES_PER_CHUNK = 4_000_000
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


class Texts(NamedTuple):
    """Records that are JSON, and not yet read."""

    values: list[bytes]


Stored = Texts | Sequence[Event]


@contextmanager
def named_in_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    except UserError as error:
        raise UserError(f"cannot read {path}: {error}") from None


def read_stored(path: Path, roles: Roles, encoding: str) -> Iterator[Stored]:
    """A chunk at a time. JSON keeps its keys as they are, since the daemon would get them so."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    size = path.stat().st_size
    if not path.is_file():
        raise UserError("it is a folder or a pipe, not a file")
    if size == 0:
        raise UserError("the file is empty")
    with unpacked(path, UTF8 if suffix in (".parquet", *_WORKBOOKS) else encoding) as plain:
        if suffix in (".json", *JSON_LINES):
            with plain.open("rb") as source:
                yield from (Texts(list(filter(None, texts))) for texts in json_texts(utf8_blocks(source)))
        elif suffix in _WORKBOOKS:
            from labelsieve.streams.files.workbooks import read_workbook

            yield from read_workbook(plain, roles)
        elif suffix == ".arff":
            from labelsieve.streams.files.arff import read_arff

            yield from read_arff(plain, roles)
        else:
            yield from _read_with_duckdb(plain, suffix, roles)


def _read_with_duckdb(path: Path, suffix: str, roles: Roles) -> Iterator[Stored]:
    import duckdb

    from labelsieve.streams.files.delimited import read_delimited

    # DuckDB takes a pattern or an address; an escaped absolute path is neither.
    source = glob.escape(str(path.absolute()))
    try:
        with duckdb.connect(config={**_OFFLINE, "threads": 1}) as database:
            database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
            yield from (_read_parquet if suffix == ".parquet" else read_delimited)(database, source, roles)
    except duckdb.Error as error:
        raise UserError(str(error).splitlines()[0]) from None


def _read_parquet(database: duckdb.DuckDBPyConnection, source: str, roles: Roles) -> Iterator[Texts]:
    table = "read_parquet(?, hive_partitioning = false)"
    names = [name for name, *_ in database.execute(f"DESCRIBE FROM {table}", [source]).fetchall()]
    aliases = ", ".join('"' + name.replace('"', '""') + '"' for name in roles.respelled(names))
    result = database.execute(f"SELECT encode(to_json(struct_pack(*COLUMNS(*)))) FROM {table} t({aliases})", [source])
    size = 16
    while fetched := result.fetchmany(size):
        yield Texts([text for (text,) in fetched])
        size = min(_BYTES_PER_CHUNK // len(fetched[-1][0]) + 1, _MOST_ROWS_PER_CHUNK)
