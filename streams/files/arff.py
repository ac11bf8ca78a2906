"""Reads Weka's ARFF, dense or sparse, through river."""

from collections.abc import Iterator
from itertools import batched, dropwhile
from pathlib import Path
from typing import Any

from river.stream import iter_arff

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.columns import Roles
from labelsieve.streams.files.unpacking import NOT_UTF8

_ROWS_PER_CHUNK = 500


def read_arff(path: Path, roles: Roles) -> Iterator[list[Event]]:
    try:
        sparse = _is_sparse(path)
        # river fills in the values that a sparse row leaves out only for targets, so every attribute is made one.
        names = list(dict.fromkeys(name for row, _ in _rows(path, sparse) for name in row))
        keys = roles.respelled(names)
        for chunk in batched(_rows(path, sparse, names), _ROWS_PER_CHUNK, strict=False):
            yield [dict(zip(keys, map(row.get, names), strict=True)) for _, row in chunk]
    except UnicodeError:
        raise UserError(NOT_UTF8) from None
    except (ValueError, OSError, NotImplementedError) as error:
        raise UserError(f"it is not valid ARFF: {str(error) or 'a row does not fit the attributes'}") from None


def _rows(path: Path, sparse: bool, targets: list[str] | None = None) -> Iterator[tuple[Any, Any]]:
    with path.open(encoding="utf-8-sig") as text:
        yield from iter_arff(text, targets, sparse=sparse)


def _is_sparse(path: Path) -> bool:
    with path.open(encoding="utf-8-sig") as text:
        lines = (line for line in map(str.strip, text) if line and not line.startswith("%"))
        if next(dropwhile(lambda line: not line.lower().startswith("@data"), lines), None) is None:
            raise ValueError("it has no @data line")
        return next(lines, "").startswith("{")
