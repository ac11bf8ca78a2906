"""Finds the header of a table below any title, and names its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from labelsieve.streams.errors import UserError
from labelsieve.streams.files.cells import Row, is_number
from labelsieve.streams.files.columns import LABEL, Roles, find_column
from labelsieve.streams.files.write import csv_cell

TOP_ROWS = 500
"""The rows that decide a table's form and the types of its columns."""
_MOST_TITLE_ROWS = 30
_UNREAD = ""


@dataclass(frozen=True)
class Header:
    row: int
    names: list[str]
    named: int
    """Columns after so many have no name: a spreadsheet pads its header to the widest row."""

    def positions(self, rows: Sequence[Sequence[object]]) -> dict[str, int]:
        """Without the padding that these rows leave empty."""
        return {
            name: at
            for at, name in enumerate(self.names)
            if name != _UNREAD and (at < self.named or any(row[at] is not None for row in rows))
        }


def find_header(top: list[Row], roles: Roles) -> Header:
    """In `top`, an empty cell is '', and one that the row lacks is None."""
    row = _header_row(top[:_MOST_TITLE_ROWS], roles.label or LABEL)
    cells = [_unguarded(cell) for cell in top[row] if cell is not None]
    below = [each for each in top[row + 1 :] if any(each)]
    named = max(index for index, cell in enumerate(cells) if cell) + 1
    names = roles.respelled([cell or f"column {number}" for number, cell in enumerate(cells, 1)])
    if roles.verbatim(names).isdisjoint(names) and _is_data(cells, below):
        raise UserError("there is no header: the first row looks like the others; add a row of column names above it")
    if len(set(names)) < len(names):
        raise UserError(f"two columns are named {max(names, key=names.count)!r}; the first row must be a header")
    if _has_row_names(names, below):
        id_field = roles.id_field or "id"
        return Header(row, [_UNREAD if id_field in names else id_field, *names], named + 1)
    return Header(row, names, named)


def names_the_label(top: list[Row], label: str) -> bool:
    return _row_naming(top[:_MOST_TITLE_ROWS], label) is not None


def _header_row(top: list[Row], label: str) -> int:
    """The row that names the label, or else the first that is mostly filled."""
    filled = [sum(map(bool, row)) for row in top]
    if not any(filled):
        raise UserError("the file is empty")
    if (row := _row_naming(top, label)) is not None:
        return row
    return next(row for row, count in enumerate(filled) if 2 * count > max(filled))


def _row_naming(top: list[Row], label: str) -> int | None:
    """Only sparser rows may be above it."""
    most = 0
    for index, row in enumerate(top):
        cells = [cell for cell in row if cell]
        if len(cells) > most and find_column(cells, label):
            return index
        most = max(most, len(cells))
    return None


def _unguarded(name: str) -> str:
    """Without the apostrophe that `csv_cell` puts before a name such as @key."""
    return name[1:] if name and csv_cell(name[1:]) == name else name


def _is_data(first: list[str], below: list[Row]) -> bool:
    """Whether no cell stands out as a word above numbers, and some cell is like those below it."""
    numbers, recurs = [], False
    for index, name in enumerate(first):
        cells = [row[index] for row in below if row[index] and list(row[: len(first)]) != first]
        if name and 2 * sum(map(is_number, cells)) > len(cells):
            if not is_number(name):
                return False
            numbers.append(name)
        else:
            recurs |= name in cells
    return recurs or (bool(numbers) and not _count_up(numbers))


def _count_up(numbers: list[str]) -> bool:
    """As the names do of columns that stand for positions or years."""
    whole = [int(each) for each in numbers if each.isdecimal()]
    return len(whole) == len(numbers) > 1 and all(after == before + 1 for before, after in pairwise(whole))


def _has_row_names(names: list[str], below: list[Row]) -> bool:
    """R begins every row with a name of its own, for which the header has no cell."""
    width = len(names)
    if len(below) < 2 or any(sum(cell is not None for cell in row) != width + 1 for row in below):
        return False
    # A stray delimiter in each row looks the same, if the rows begin with their id.
    unique = [0, 1] if find_column(names[:1], "id") else [0]
    return any(row[width] for row in below) and all(len({row[at] for row in below}) == len(below) for at in unique)
