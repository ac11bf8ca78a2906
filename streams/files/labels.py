"""Takes the label out of a file's rows, at any depth, and puts it under the key that is never a feature."""

from collections.abc import Sequence
from dataclasses import replace

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import EventBatch, column, keys_of, take_column
from labelsieve.streams.decoding.objects import FieldPath, as_object
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.columns import LABEL, find_column

OTHER_LABEL = "event.label"
"""Where a column named "label" goes when another is the label, so that it is a feature."""


def find_path(rows: Sequence[Event], wanted: str) -> FieldPath | None:
    """A dot leads into a nested object, unless a key is spelled with it."""
    names = sorted(keys_of(rows))
    if name := find_column(names, wanted):
        return (name,)
    outer, _, inner = wanted.partition(".")
    if inner and (name := find_column(names, outer)):
        path = find_path(list(filter(None, map(as_object, column(rows, name)))), inner)
        return path and (name, *path)
    return None


def relabelled(rows: Sequence[Event], path: FieldPath | None) -> Sequence[Event]:
    """With no path, no row has a label. Dicts are changed in place."""
    if isinstance(rows, EventBatch) and len(path or ()) < 2:
        positions = dict(rows.positions)
        place = positions.pop(path[0], None) if path else None
        _make_room(positions)
        rows = replace(rows, positions=positions if place is None else positions | {LABEL: place})
    else:
        rows = list(rows)
        for row in rows:
            label = _taken(row, path) if path else None
            if LABEL in row:
                _make_room(row)
            row[LABEL] = None if type(label) is str and not label.strip() else label
    # In a file from `labelsieve export` the votes would give the label away.
    return take_column(rows, "votes")[1] if keys_of(rows[:1]) >= {"id", "kind", "probability", "votes"} else rows


def _taken(holder: Event, path: FieldPath) -> object:
    """An envelope on the way is opened, so that the label can be taken out of it."""
    if len(path) == 1:
        return holder.pop(path[0], None)
    if not (inner := as_object(holder.get(path[0]))):
        return None
    holder[path[0]] = opened = dict(inner)
    return _taken(opened, path[1:])


def _make_room(row: Event) -> None:
    if LABEL in row:
        if OTHER_LABEL in row:
            raise UserError(f"rename the column {LABEL!r}, which is not the label")
        row[OTHER_LABEL] = row.pop(LABEL)
