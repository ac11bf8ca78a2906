"""Reads CSV and TSV, and refuses rows whose cells would land in the wrong column."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import duckdb
import msgspec

from labelsieve.streams.decoding.event_batch import EventBatch
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.cells import SEPARATOR, CellTypes, Row, is_number
from labelsieve.streams.files.columns import Roles
from labelsieve.streams.files.header import TOP_ROWS, Header, find_header
from labelsieve.streams.files.unpacking import NOT_UTF8

_CELLS_PER_CHUNK = 100_000
_MOST_ROWS_PER_CHUNK = 2000
_BYTES_PER_CHARACTER, _BYTES_ADDED_TO_A_CELL = 6, 26
"""The most by which a row can grow as JSON."""
_DELIMITERS = "\t;|,"
"""The comma is last, so that it loses a tie: it also occurs in numbers and titles."""
_QUOTED = re.compile(r'"[^"]*"')
_MIXED_LINE_ENDS = "invalid state"
"""In DuckDB's message."""


@dataclass(frozen=True)
class _Dialect:
    source: str
    delimiter: str
    width: int
    quote: str = '"'
    strict: bool = True

    def query(self, database: duckdb.DuckDBPyConnection, select: str, clause: str) -> duckdb.DuckDBPyConnection:
        """Columns are c0, c1 and so on. An empty cell is '', and one that the row lacks is NULL."""
        return database.execute(
            f"SELECT {select} FROM read_csv($source, auto_detect = false, header = false, columns = $columns, "
            "delim = $delimiter, quote = $quote, escape = $quote, strict_mode = $strict, null_padding = true, "
            f"nullstr = chr(1), parallel = false, hive_partitioning = false, buffer_size = 4194304) {clause}",
            {
                "source": self.source,
                "columns": {f"c{index}": "VARCHAR" for index in range(self.width + 1)},
                "delimiter": self.delimiter,
                "quote": self.quote,
                "strict": self.strict,
            },
        )


def read_delimited(database: duckdb.DuckDBPyConnection, source: str, roles: Roles) -> Iterator[EventBatch]:
    try:
        dialect, top = _open(database, source)
        header = find_header(top, roles)
        types = CellTypes(header.names, top[header.row + 1 :], dialect.delimiter, roles.verbatim(header.names))
        bytes_around_cells = len(msgspec.json.encode(header.names)) + _BYTES_ADDED_TO_A_CELL * len(header.names)
        for texts in _data_rows(database, dialect, header, types.bare):
            most_bytes = _BYTES_PER_CHARACTER * max(map(len, texts)) + bytes_around_cells
            rows = types.typed(texts)
            yield EventBatch(header.positions(rows), rows, None if types.nested else most_bytes)
    except duckdb.Error as error:
        raise UserError(_cause(str(error))) from None


def _open(database: duckdb.DuckDBPyConnection, source: str) -> tuple[_Dialect, list[Row]]:
    """The dialect, and the first rows in it."""
    whole_lines = _Dialect(source, delimiter=chr(2), width=0, quote="", strict=False)
    text = "\n".join(line for (line,) in _top(database, whole_lines) if line)
    lines = _QUOTED.sub("", text).split("\n")
    delimiter = _delimiter(lines)
    dialect = _Dialect(source, delimiter, max(line.count(delimiter) for line in lines) + 1)
    try:
        return dialect, _top(database, dialect)
    except duckdb.InvalidInputException as error:
        if _MIXED_LINE_ENDS in str(error):
            dialect = replace(dialect, strict=False)
        elif delimiter == "\t":
            dialect = replace(dialect, quote="")  # Plain TSV has no quoting, so a cell may begin with a quote.
        return dialect, _top(database, dialect)


def _delimiter(lines: list[str]) -> str:
    """The one that most lines hold equally often. DuckDB's sniffer is misled by the commas in a column of prose."""

    def agreeing_lines(mark: str) -> int:
        agreeing = max(Counter(line.count(mark) for line in lines if mark in line).values(), default=0)
        # In a file of one column, some cells hold a semicolon by chance.
        return agreeing if mark in lines[0] or 3 * agreeing > len(lines) else 0

    return max(_DELIMITERS, key=agreeing_lines)


def _top(database: duckdb.DuckDBPyConnection, dialect: _Dialect) -> list[Row]:
    return dialect.query(database, "trim(COLUMNS(*))", f"LIMIT {TOP_ROWS}").fetchall()


def _data_rows(
    database: duckdb.DuckDBPyConnection, dialect: _Dialect, header: Header, bare: list[bool]
) -> Iterator[list[str]]:
    """Each row as the text that CellTypes reads."""
    width = len(bare)
    trimmed = [f"nullif(trim(c{index}), '')" for index in range(dialect.width + 1)]
    cells = [
        f"coalesce(nullif(c{index}, ''), 'null')" if is_bare else f"coalesce(to_json({trimmed[index]})::TEXT, 'null')"
        for index, is_bare in enumerate(bare)
    ]
    select = (
        f"concat('[', concat_ws('{SEPARATOR}', {', '.join(cells)}), ']'), "
        f"CASE WHEN c{width} IS NOT NULL AND coalesce({', '.join(trimmed[header.named :])}) IS NOT NULL THEN 'more' "
        f"WHEN coalesce({', '.join(trimmed[:width])}) IS NULL THEN 'empty' "
        f"WHEN c{header.named - 1} IS NULL THEN 'fewer' END"
    )
    result = dialect.query(database, select, f"OFFSET {header.row}")
    header_text, _ = result.fetchone() or (None, None)
    # Files that were joined repeat their header. A lone name, or a number, may well be a value too.
    repeated = header_text if width > 1 and not any(map(is_number, header.names)) else None
    count = 0
    while fetched := result.fetchmany(min(_CELLS_PER_CHUNK // width + 1, _MOST_ROWS_PER_CHUNK)):
        rows = [text for text, problem in fetched if problem is None and text != repeated]
        if len(rows) < len(fetched):
            for number, problem in enumerate((problem for _, problem in fetched if problem != "empty"), count + 1):
                if problem is not None:
                    raise UserError(
                        f"data row {number:,} has {problem} cells than the header's {width}; "
                        f"look for a stray {dialect.delimiter!r} or an unclosed quote"
                    )
        count += len(rows)
        if rows:
            yield rows


def _cause(message: str) -> str:
    """DuckDB's messages quote the file and advise options that only its own callers have."""
    line = re.search(r"on Line: (\d+)", message)
    where = f"line {line[1]}: " if line else ""
    causes = {
        "Invalid unicode": NOT_UTF8,
        "unterminated quote": 'a quoted cell is not closed, or has a quote inside that is not doubled as ""',
        "Expected Number of Columns": "the row has more cells than the header",
        "Maximum line size": "the row is longer than 2 MB; look for an unclosed quote",
        _MIXED_LINE_ENDS: "the file mixes kinds of line end; save it again",
    }
    return where + next((cause for sign, cause in causes.items() if sign in message), message.splitlines()[0])
