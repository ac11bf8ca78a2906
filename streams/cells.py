"""Gives the cells of a delimited file their JSON types: numbers as spreadsheets write them, and arrays or objects."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import msgspec

from labelsieve.streams.errors import UserError

Row = tuple[Any, ...]

_PROBES = 200
_DECORATION = re.compile(r"^[$€£¥]\s?|\s?[$€£¥%]$|(?<=[0-9])[\u00a0\u202f'\u2019](?=[0-9]{3})")
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?((0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"([eE][-+]?[0-9]{1,2})?"
    )
    for mark, group in (".,", ",.")
}
"""A number, by its decimal mark. The other mark may group thousands. Leading zeros make a code, not a number."""
_OTHER_MARK = {".": ",", ",": "."}
_Number = int | float | None


class CellTypes:
    """Learns each column's type from the first rows. A cell that does not fit its column stays a string."""

    def __init__(self, names: Sequence[str], head: Sequence[Row], delimiter: str, verbatim: Collection[str]) -> None:
        columns = [
            [row[index] for row in head if row[index] is not None][:_PROBES] if name not in verbatim else [""]
            for index, name in enumerate(names)
        ]
        marks = [{cell: _possible_marks(cell) for cell in set(cells)} for cells in columns]
        numeric = [
            2 * sum(bool(found[cell]) for cell in cells) >= len(cells)
            for cells, found in zip(columns, marks, strict=True)
        ]
        file_mark = _proven_mark(
            m for found, number in zip(marks, numeric, strict=True) if number for m in found.values()
        )

        self._readers: list[Callable[[str], Any]] = []
        for name, cells, found, number in zip(names, columns, marks, numeric, strict=True):
            if number:
                mark = _proven_mark(found.values()) or file_mark or _customary_mark(name, found, delimiter)
                self._readers.append(_point_number if mark == "." else _comma_number)
            else:
                self._readers.append(_nested if all(cell[:1] in ("[", "{") for cell in cells) else str)
        plain = set(self._readers) <= {_point_number, str}
        self._plain_row: Any = tuple[*(_Number if number else Any for number in numeric)] if plain else None  # type: ignore[misc]

    def typed(self, rows: list[Row]) -> list[Row]:
        """Plain numbers are converted in C, a whole chunk at once where no row holds anything else."""
        if self._plain_row is None:
            return [self._cell_by_cell(row) for row in rows]
        try:
            return msgspec.convert(rows, list[self._plain_row], strict=False)  # type: ignore[name-defined]
        except msgspec.ValidationError:
            if len(rows) <= 8:
                return [self._cell_by_cell(row) for row in rows]
            step = len(rows) // 8 + 1
            return [row for start in range(0, len(rows), step) for row in self.typed(rows[start : start + step])]

    def _cell_by_cell(self, row: Row) -> Row:
        return tuple([cell and read(cell) for read, cell in zip(self._readers, row, strict=True)])


def _possible_marks(cell: str) -> str:
    if cell.isdigit() and cell.isascii():
        return ".," if cell[0] != "0" or cell == "0" else ""
    bare = _DECORATION.sub("", cell)
    return "".join(mark for mark, pattern in _WRITTEN.items() if pattern.fullmatch(bare))


def _proven_mark(possible: Iterable[str]) -> str | None:
    proofs = [marks for marks in possible if len(marks) == 1]
    return max(".,", key=proofs.count) if proofs else None


def _customary_mark(name: str, possible: dict[str, str], delimiter: str) -> str:
    """For a column whose every number reads both ways, such as 1,234."""
    numbers = sorted(cell for cell, marks in possible.items() if marks)
    with_comma, with_point = ([cell for cell in numbers if mark in cell] for mark in ",.")
    doubtful = {",": [], ";": with_point if len(with_point) < len(numbers) else []}.get(delimiter, with_comma)
    if doubtful:
        raise UserError(
            f"{doubtful[0]!r} in column {name!r} could have decimals or thousands; save it without thousands "
            "separators, or with commas between cells and points before decimals"
        )
    return "," if delimiter == ";" and with_comma else "."


def _number(cell: str, preferred_mark: str) -> int | float | str:
    bare = _DECORATION.sub("", cell)
    for mark in (preferred_mark, _OTHER_MARK[preferred_mark]):
        if _WRITTEN[mark].fullmatch(bare):
            plain = bare.replace(_OTHER_MARK[mark], "").replace(mark, ".")
            return int(plain) if plain.lstrip("+-").isdigit() and len(plain) < 300 else float(plain)
    return cell


def _point_number(cell: str) -> Any:
    try:
        return msgspec.convert(cell, _Number, strict=False)
    except msgspec.ValidationError:
        return _number(cell, ".")


def _comma_number(cell: str) -> Any:
    return _number(cell, ",")


def _nested(cell: str) -> Any:
    try:
        return msgspec.json.decode(cell)
    except (ValueError, RecursionError):
        return cell
