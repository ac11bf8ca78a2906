"""Warns of what in a file may not be meant as it is read. Nothing is left out on a guess."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from labelsieve.logs import Log
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import EventBatch
from labelsieve.streams.files.admission import Part, Rejection
from labelsieve.streams.files.columns import Roles, respelled
from labelsieve.streams.files.labels import OTHER_LABEL

_ROWS_COMPARED = 20
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)

log = Log(__name__)


def with_warnings(parts: Iterable[Part], path: Path, roles: Roles) -> Iterator[Part]:
    last: Sequence[Event] = ()
    for part in parts:
        if not isinstance(part, Rejection):
            for doubt in () if last else _doubts_at_the_start(part, roles):
                _warn_once(path, doubt)
            last = part
        yield part
    if isinstance(last, EventBatch) and _is_total(last.rows[-1]):
        _warn_once(path, "the last row looks like a total, but is read as an event; delete it if it is none")


def _doubts_at_the_start(rows: Sequence[Event], roles: Roles) -> Iterator[str]:
    names = rows[0].keys()
    if isinstance(rows, EventBatch) and _holds_units(rows.rows[0], rows.rows[1:_ROWS_COMPARED]):
        yield "the first row has words above numbers, like a row of units, but is read as an event"
    if roles.label and OTHER_LABEL in names:
        yield f'the column "label" is the feature {OTHER_LABEL}; a daemon learns from it only under another name'
    if roles.id_field and any(respelled({name}, {roles.id_field}) for name in names) and roles.id_field not in names:
        yield "a key differs from events.id_field only in spelling; as in the daemon, it is not the id"


def _holds_units(first: Sequence[object], below: Sequence[Sequence[object]]) -> bool:
    numeric = (at for at in range(len(first)) if 2 * sum(type(row[at]) in (int, float) for row in below) > len(below))
    return {type(first[at]) for at in numeric} - {type(None)} == {str}


def _is_total(row: Sequence[object]) -> bool:
    return bool(_TOTAL.fullmatch(str(next((cell for cell in row if cell is not None), ""))))


@lru_cache
def _warn_once(path: Path, doubt: str) -> None:
    """Some commands read their file many times."""
    log.warning(doubt, file=str(path))
