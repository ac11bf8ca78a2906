"""Streams the rows of a file, a chunk at a time. Each function raises UserError, possibly after some chunks."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import EventBatch
from labelsieve.streams.decoding.objects import FieldPath
from labelsieve.streams.errors import UserError
from labelsieve.streams.files.admission import Part, Rejection, admitted
from labelsieve.streams.files.columns import Roles, missing_column
from labelsieve.streams.files.doubts import with_warnings
from labelsieve.streams.files.formats import named_in_errors, read_stored
from labelsieve.streams.files.labels import find_path, relabelled
from labelsieve.streams.files.unpacking import UTF8
from labelsieve.streams.options import EventOptions

_MOST_NAMES = 1000


def read_rows(
    path: Path, label: str | None = None, *, encoding: str = UTF8, events: EventOptions | None = None
) -> Iterator[list[Event]]:
    """As `read_chunks`, in dicts that the caller may change."""
    return map(list, read_chunks(path, label, encoding=encoding, events=events))


def read_chunks(
    path: Path,
    label: str | None = None,
    *,
    encoding: str = UTF8,
    events: EventOptions | None = None,
    label_optional: bool = False,
) -> Iterator[Sequence[Event]]:
    """As `read_parts`, but a row that would be rejected stops it."""
    for part in read_parts(path, label, encoding=encoding, events=events, label_optional=label_optional):
        if isinstance(part, Rejection):
            raise UserError(f"cannot read {path}: {part}")
        yield part


def read_parts(
    path: Path, label: str | None, *, encoding: str, events: EventOptions | None, label_optional: bool = False
) -> Generator[Part]:
    """The rows in order, with a Rejection for each that a daemon with the options `events` would reject.

    With `label`, a column or a path, its value comes under the key "label", which is None in a row that has none.
    """
    roles = Roles(label, events.id_field if events else None)

    def read() -> Iterator[Part]:
        return admitted(read_stored(path, roles, encoding), events)

    with named_in_errors(path):
        parts = read() if label is None or label_optional else _with_label_assured(read, label)
        yield from with_warnings(parts if label is None else _labelled(parts, label), path, roles)


def _labelled(parts: Iterable[Part], label: str) -> Iterator[Part]:
    path: FieldPath | None = None
    for part in parts:
        if not isinstance(part, Rejection):
            path = path or find_path(part, label)
            part = relabelled(part, path)
        yield part


def _with_label_assured(read: Callable[[], Iterator[Part]], label: str) -> Iterator[Part]:
    """Reads ahead until a row has the label, since the first may have none and a long run must not end without it."""
    parts, seen = read(), dict[str, None]()
    for number, part in enumerate(parts):
        if not isinstance(part, Rejection):
            if find_path(part, label):
                return read() if number else chain([part], parts)
            if isinstance(part, EventBatch) and "." not in label:
                raise missing_column(part.positions, label)
            names = part.positions if isinstance(part, EventBatch) else chain.from_iterable(part)
            seen = dict.fromkeys(islice(seen | dict.fromkeys(names), _MOST_NAMES))
    if seen:
        raise missing_column(seen, label)
    return read()
