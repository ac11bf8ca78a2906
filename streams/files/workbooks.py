"""Reads the table of an Excel or OpenDocument workbook, with the rules of delimited text for its header and texts."""

import datetime
from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from labelsieve.streams.decoding.event_batch import EventBatch
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.cells import CellTypes, Row
from labelsieve.streams.files.columns import LABEL, Roles
from labelsieve.streams.files.header import TOP_ROWS, find_header, names_the_label

_ROWS_PER_CHUNK = 2000
_ODS = ".ods"
"""calamine cannot tell which of its cells are merged."""


def read_workbook(path: Path, roles: Roles) -> Iterator[EventBatch]:
    try:
        sheet = _table_sheet(path, roles.label or LABEL)
    except CalamineError as error:
        raise UserError(f"it is no workbook that can be opened: {error}") from None
    top = _top(sheet)
    header = find_header([tuple(map(_text, row)) for row in top], roles)
    verbatim = roles.verbatim(header.names)
    # A cell that is a number makes its column one of numbers, but says nothing about the decimal mark in texts.
    probes = [tuple("0" if type(cell) in (int, float) else _text(cell) for cell in row) for row in top]
    types = CellTypes(header.names, probes[header.row + 1 :], "\t", verbatim)

    def typed(index: int, cell: Any) -> Any:
        if type(cell) is not str and header.names[index] not in verbatim:
            return cell
        return types.typed_cell(index, text) if (text := _text(cell)) else None

    filled = (row for row in _below(sheet, header.row, can_merge=path.suffix.lower() != _ODS) if any(map(_text, row)))
    for chunk in batched(filled, _ROWS_PER_CHUNK, strict=False):
        rows = [[typed(index, cell) for index, cell in enumerate(row)] for row in chunk]
        yield EventBatch(header.positions(rows), rows)


def _table_sheet(path: Path, label: str) -> CalamineSheet:
    """The only visible sheet with a table, or else the only one with the label."""
    with CalamineWorkbook.from_path(path) as workbook:
        sheets = [
            workbook.get_sheet_by_name(each.name, load_merged_cells=path.suffix.lower() != _ODS)
            for each in workbook.sheets_metadata
            if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
        ]
    if not (sheets := [sheet for sheet in sheets if sheet.height > 1]):
        raise UserError("no visible sheet has a header and a row")
    labelled = [sheet for sheet in sheets if names_the_label([tuple(map(_text, row)) for row in _top(sheet)], label)]
    if len(sheets := labelled or sheets) > 1:
        raise UserError(f"any of the sheets {[sheet.name for sheet in sheets]} could be meant; hide all but one")
    return sheets[0]


def _top(sheet: CalamineSheet) -> list[Row]:
    return list(islice(_rows(sheet), TOP_ROWS))


def _below(sheet: CalamineSheet, header: int, can_merge: bool) -> Iterator[list[Any]]:
    """A cell that is merged with those under it has its value in each of their rows."""
    top, left = sheet.start or (0, 0)
    continued: dict[int, list[int]] = {}
    for (first, column), (last, _) in sheet.merged_cell_ranges if can_merge else ():
        if first - top > header and 0 <= column - left < sheet.width:
            for number in range(first + 1 - top, min(last + 1 - top, sheet.height)):
                continued.setdefault(number, []).append(column - left)
    above: list[Any] = []
    for number, row in islice(enumerate(map(list, _rows(sheet))), header + 1, None):
        for column in continued.get(number, ()):
            row[column] = above[column]
        yield (above := row)


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    """From the first filled row and column on."""
    for row in islice(sheet.iter_rows(), sheet.start[0] if sheet.start else 0, None):
        yield tuple(map(_plain, row[len(row) - sheet.width :]))


def _plain(cell: Any) -> Any:
    """As JSON would hold it. A workbook has only floating-point numbers."""
    match cell:
        case float() if cell.is_integer() and abs(cell) < 2**53:
            return int(cell)
        case datetime.date() | datetime.time():
            return cell.isoformat()
        case datetime.timedelta():
            return cell.total_seconds()
    return cell


def _text(cell: Any) -> str:
    return str(cell).lower() if type(cell) is bool else str(cell).strip()
