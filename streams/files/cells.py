"""Gives the cells of a delimited file their JSON types: numbers as spreadsheets write them, and arrays or objects."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from types import GenericAlias
from typing import Any

import msgspec

from labelsieve.streams.errors import UserError

Row = tuple[Any, ...]

SEPARATOR = ",\t\r"
"""A comma to a JSON decoder, yet unlike the comma in a cell such as 1,234."""
_PROBES = 200
_DECORATION = re.compile(r"[$€£¥] ?(?=[-0-9])|(?<=[0-9]) ?[$€£¥%]|(?<=[0-9])[ '\u2019](?=[0-9]{3}(?![0-9]))")
_NEGATIVE = re.compile(r"\(([0-9.,]+)\)|([0-9.,]+)-")
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?((0|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
        r"([eE][-+]?[0-9]{1,3})?"
    )
    for mark, group in (".,", ",.")
}
"""A number, by its decimal mark. The other mark may group thousands. Leading zeros make a code, not a number."""
_OTHER_MARK = {".": ",", ",": "."}
_Number = int | float | None
_decode_number: Callable[[str], _Number] = msgspec.json.Decoder(_Number).decode


class CellTypes:
    """Learns each column's type from the first rows. A cell that does not fit its column stays a string."""

    def __init__(self, names: Sequence[str], head: Sequence[Row], delimiter: str, verbatim: Collection[str]) -> None:
        columns = {name: [row[index] for row in head if row[index]][:_PROBES] for index, name in enumerate(names)}
        numeric = {}
        for name, cells in columns.items():
            marks = {cell: _possible_marks(cell) for cell in set(cells)}
            if name not in verbatim and 2 * sum(bool(marks[cell]) for cell in cells) >= len(cells):
                numeric[name] = marks
        file_mark = _proven_mark(possible for marks in numeric.values() for possible in marks.values())

        self.bare = [False] * len(names)
        """The columns whose cells are expected to be JSON numbers as they stand."""
        self._readers: dict[int, Callable[[str], Any]] = {}
        for index, name in enumerate(names):
            if name in numeric:
                mark = (
                    _proven_mark(numeric[name].values()) or file_mark or _customary_mark(name, numeric[name], delimiter)
                )
                self.bare[index] = mark == "."
                if mark == ",":
                    self._readers[index] = partial(_number, preferred_mark=",")
            elif name not in verbatim and all(cell[0] in "[{" for cell in columns[name]):
                self._readers[index] = _nested
        self.nested = _nested in self._readers.values()
        row_type: Any = GenericAlias(tuple, tuple(_Number if bare else str | None for bare in self.bare))
        self._decode = msgspec.json.Decoder(row_type).decode

    def typed(self, texts: Sequence[str]) -> list[Sequence[Any]]:
        """Each text is a row's cells between brackets, joined by SEPARATOR: bare ones as they are, others as JSON.

        Nearly every such row is a JSON array, and decoding that is twice as quick as fetching the cells one by one.
        """
        if not self._readers:
            with suppress(msgspec.DecodeError):
                return list(map(self._decode, texts))
        return list(map(self._typed_row, texts))

    def typed_cell(self, index: int, cell: str) -> Any:
        return _bare_number(cell) if self.bare[index] else self._readers.get(index, str)(cell)

    def _typed_row(self, text: str) -> Sequence[Any]:
        try:
            row: Sequence[Any] = self._decode(text)
        except msgspec.DecodeError:
            cells = text[1:-1].split(SEPARATOR)
            if len(cells) != len(self.bare):
                raise UserError("a column of numbers has a cell with a comma, a tab and a line break") from None
            pairs = zip(cells, self.bare, strict=True)
            row = [_bare_number(cell) if bare else msgspec.json.decode(cell) for cell, bare in pairs]
        if self._readers:
            row = list(row)
            for index, read in self._readers.items():
                row[index] = row[index] and read(row[index])
        return row


def is_number(cell: str) -> bool:
    return bool(_possible_marks(cell))


def _plain(cell: str) -> str:
    """Without a currency or percent sign, and with any way of writing a negative number as a leading minus."""
    cell = _DECORATION.sub("", unicodedata.normalize("NFKC", cell).replace("\u2212", "-"))
    negative = _NEGATIVE.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def _possible_marks(cell: str) -> str:
    if cell.isdigit() and cell.isascii():
        return ".," if cell[0] != "0" or cell == "0" else ""
    bare = _plain(cell)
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
    bare = _plain(cell)
    for mark in (preferred_mark, _OTHER_MARK[preferred_mark]):
        if _WRITTEN[mark].fullmatch(bare):
            plain = bare.replace(_OTHER_MARK[mark], "").replace(mark, ".")
            return int(plain) if plain.lstrip("+-").isdigit() and len(plain) < 300 else float(plain)
    return cell


def _bare_number(cell: str) -> int | float | str | None:
    try:
        return _decode_number(cell)
    except msgspec.DecodeError:
        return _number(cell.strip(), ".") if cell.strip() else None


def _nested(cell: str) -> Any:
    try:
        return msgspec.json.decode(cell)
    except ValueError, RecursionError:
        return cell
