"""Reads a pandas or polars frame, or a two-dimensional array, as events. It imports neither library."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from types import NoneType
from typing import Any, NamedTuple, Protocol, TypeIs

import msgspec
import numpy as np

from labelsieve.ops.wording import counted
from labelsieve.service.api.json_forms import field_name, in_seconds, is_missing, to_json
from labelsieve.streams.decoding.embeddings import SHORTEST_VECTOR, vectors_from_lists
from labelsieve.streams.decoding.event_batch import CHARACTER_BYTES, NUMBER_BYTES, EventBatch
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.options import EventOptions
from labelsieve.streams.values import Floats

_split_json = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Frame(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: slice, /) -> Any: ...


class _Column(NamedTuple):
    cells: list[Any] | Floats
    """A matrix holds embeddings."""
    most_bytes: int = NUMBER_BYTES
    most_brackets: int = 0
    most_commas: int = 0
    """These bound the depth of a cell, and its fields and items."""


def is_frame(given: object) -> TypeIs[Frame]:
    if isinstance(given, np.ndarray):
        return given.ndim == 2
    # On a lazy frame itself, `columns` would run its plan.
    return hasattr(type(given), "columns") and (hasattr(given, "iloc") or hasattr(given, "get_columns"))


def column_names(frame: Any) -> list[str]:
    """As the keys of its events. An array has none."""
    return [] if isinstance(frame, np.ndarray) else list(map(field_name, frame.columns))


def frame_events(
    frame: Frame, options: EventOptions, order: Sequence[str] = (), first_number: int = 0, *, keep_nan: bool = False
) -> EventBatch:
    """Its rows, with the values that the same rows as dicts have after JSON: a missing one is None.

    With `keep_nan`, NaN stays in a column of floats, which is then twice as quick to encode.
    An array's columns are named by `order`, or else numbered. A pandas index counts if it has the id field's name.
    Raises UserError for a cell that has no form in JSON, and counts its row from `first_number`.
    """
    columns = {}
    for name, series in _named_series(frame, options.id_field, order):
        try:
            columns[name] = _column(series, keep_nan)
        except BadMessageError as error:
            row = next(at for at, cell in enumerate(_cells(series), first_number) if not _has_form(cell))
            raise UserError(f"event {row:,} (counted from 0) cannot be used: in {name!r}, {error.detail}") from None
    vectors = {name: each.cells for name, each in columns.items() if isinstance(each.cells, np.ndarray)}
    others = {name: each.cells for name, each in columns.items() if name not in vectors}
    rows = list(zip(*others.values(), strict=True)) if others else [()] * frame.shape[0]
    return EventBatch({name: at for at, name in enumerate(others)}, rows, _most_bytes(columns, options), vectors)


def _named_series(frame: Any, id_field: str, order: Sequence[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(frame, np.ndarray):
        if order and len(order) != frame.shape[1]:
            known = f"the first frame had {len(order):,}, starting with {order[0]!r}"
            width = counted(frame.shape[1], "column")
            raise UserError(f"the array has {width}, and {known}; give a frame with named columns")
        # The columns of an `np.matrix` would stay two-dimensional.
        columns = (frame.A if isinstance(frame, np.matrix) else frame).T
        return zip(order or map(str, range(frame.shape[1])), columns, strict=True)
    names = column_names(frame)
    if len(set(names)) < len(names):
        raise UserError(f"the frame has several columns named {Counter(names).most_common(1)[0][0]!r}")
    if hasattr(frame, "get_columns"):
        return zip(names, frame.get_columns(), strict=True)
    series = [each for _, each in frame.items()]
    if id_field in frame.index.names and id_field not in names:
        names, series = [id_field, *names], [frame.index.get_level_values(id_field), *series]
    return zip(names, series, strict=True)


def _column(series: Any, keep_nan: bool) -> _Column:
    if (numbers := _numbers(series, keep_nan)) is not None:
        return _Column(numbers)
    cells = _cells(series)
    if embeddings := _embeddings(cells):
        return embeddings
    types = set(map(type, cells))
    if types <= {str, NoneType} and "".join(texts := list(filter(None, cells))).isascii():
        return _Column(cells, CHARACTER_BYTES * (max(map(len, texts), default=0) + 1))
    text = to_json(list(map(in_seconds, cells)) if timedelta in types else cells)
    cells, parts = msgspec.json.decode(text), _split_json(text)
    most_bytes = max(map(len, parts), default=0)
    if {list, dict}.isdisjoint(map(type, cells)):
        return _Column(cells, most_bytes)
    texts = list(map(bytes, parts))
    brackets = max(each.count(b"[") + each.count(b"{") for each in texts)
    return _Column(cells, most_bytes, brackets, max(each.count(b",") for each in texts))


def _numbers(series: Any, keep_nan: bool) -> list[Any] | None:
    """None unless the column has one of NumPy's or polars' types of number."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind not in "fiub" or np.ma.isMaskedArray(series):
            return None
        values = np.asarray(series)
    elif hasattr(dtype, "is_integer") and dtype.is_integer():
        return _cells(series)
    elif hasattr(dtype, "is_float") and dtype.is_float():
        values, keep_nan = series.to_numpy(), keep_nan and not series.has_nulls()
    else:
        return None
    cells: list[Any] = values.tolist()
    if values.dtype.kind == "f" and not keep_nan:
        for row in np.flatnonzero(~np.isfinite(values)).tolist():
            cells[row] = None
    return cells


def _cells(series: Any) -> list[Any]:
    if isinstance(series, np.ndarray):
        return list(series)
    if hasattr(series.dtype, "inner") and series.dtype.inner.is_float():
        # A list of floats in polars. As arrays, its numbers need no Python object each.
        return [None if null else cell for cell, null in zip(series.to_numpy(), series.is_null(), strict=True)]
    cells: list[Any] = series.to_list()
    return cells


def _embeddings(cells: list[Any]) -> _Column | None:
    """None unless each cell is missing or a long vector of floats, all of one length."""
    first: Any = next((cell for cell in cells if not is_missing(cell)), None)
    is_vector = type(first) is list or (type(first) is np.ndarray and first.ndim == 1)
    if not is_vector or len(first) < SHORTEST_VECTOR or not isinstance(first[0], float | np.floating):
        return None
    present = [cell for cell in cells if not is_missing(cell)]
    if all(type(cell) is np.ndarray and cell.shape == (len(first),) and cell.dtype.kind == "f" for cell in present):
        matrix: Floats | None = np.array(present, np.float64)
    else:
        matrix = vectors_from_lists(present)
    if matrix is None:
        return None
    bounds = NUMBER_BYTES * len(first), 1, len(first) - 1
    if len(present) == len(cells):
        return _Column(matrix, *bounds)
    # Taken from a matrix, a missing vector would be a list of NaN in requests and examples.
    rows = iter(matrix.tolist())
    return _Column([None if is_missing(cell) else next(rows) for cell in cells], *bounds)


def _most_bytes(columns: dict[str, _Column], options: EventOptions) -> int | None:
    """None unless every row is surely within the limits on shape. Then each has to be checked."""
    fields = sum(1 + each.most_brackets + each.most_commas for each in columns.values())
    deepest = max((each.most_brackets for each in columns.values()), default=0)
    longest = max((each.most_commas for each in columns.values()), default=0)
    if fields > options.max_fields or deepest >= options.max_depth or longest >= options.max_vector_length:
        return None
    return 2 + sum(CHARACTER_BYTES * (len(name) + 1) + each.most_bytes for name, each in columns.items())


def _has_form(cell: object) -> bool:
    try:
        return bool(to_json(cell))
    except BadMessageError:
        return False
