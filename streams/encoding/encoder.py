"""Turns events into the rows of a matrix."""

import hashlib
import re
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import EventBatch, column
from labelsieve.streams.decoding.objects import FieldPath, as_object, nested
from labelsieve.streams.encoding.fields import (
    AnyField,
    Category,
    Embedding,
    HashedCategory,
    Number,
    Numbers,
    Presence,
    Sentence,
    Text,
)
from labelsieve.streams.encoding.inference import MAX_COLUMNS, infer_fields
from labelsieve.streams.encoding.number_reader import NumberReader
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.encoding.trials import Jury
from labelsieve.streams.options import EventOptions

FORMAT_VERSION = 4
"""Rises with any change to the stored form or to the columns that it gives, hashes included."""
_GROWTH = 1.9
_ENOUGH_EVENTS = 1000
_USUAL_BLANKS = 0.01
_WORD_BREAK = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


class _Stored(msgspec.Struct):
    version: int
    settings: str
    events: int
    fields: list[AnyField]
    knows_blanks: bool = True


class Encoding:
    """Immutable. An event's row depends on nothing but the event."""

    def __init__(self, fields: list[AnyField], events: int, settings: str, knows_blanks: bool = True) -> None:
        self.fields = fields
        self._knows_blanks = knows_blanks
        """Whether events with a value in none of the fields are usual, so that labels can say what they mean."""
        self._events = events
        """How many events the fields were inferred from."""
        self._settings = settings

        numbers: dict[FieldPath, list[Number | Presence]] = {}
        for field in fields:
            if isinstance(field, Number | Presence):
                numbers.setdefault(field.path[:-1], []).append(field)
        self._numbers = {parent: NumberReader(members) for parent, members in numbers.items()}
        self._others = [field for field in fields if field.width and not isinstance(field, Number | Presence)]

        in_order = [*(field for reader in self._numbers.values() for field in reader.fields), *self._others]
        self.column_paths = [field.path for field in in_order for _ in range(field.width)]
        indices: dict[Hashable, int] = {}
        columns = [
            (field.column_kind, indices.setdefault(_group_of(field, place), len(indices)), *pair)
            for field in in_order
            for place, pair in enumerate(_centres_and_scales(field))
        ]
        kinds, field_indices, centres, scales = zip(*columns or [("indicator", 0, 0.0, 1.0)], strict=True)
        self.column_kinds = np.array(kinds, np.str_)
        self.column_fields = np.array(field_indices, np.int64)
        self.centres = np.array(centres, np.float64)
        self.scales = np.array(scales, np.float64)

    def encode(self, events: Sequence[Event]) -> NDArray[np.float32]:
        """(events, columns), always finite. Whatever cannot be read as its field's kind counts as missing."""
        x = np.zeros((len(events), len(self.centres)), np.float32)
        objects: dict[FieldPath, Sequence[Event]] = {(): events}
        start = 0
        for parent, reader in self._numbers.items():
            reader.encode(_objects_at(parent, objects), x[:, start : start + reader.width])
            start += reader.width
        for field in self._others:
            values = _values(field, _objects_at(field.path[:-1], objects))
            field.encode(values, x[:, start : start + field.width])
            start += field.width
        return x

    def encode_classes(self, texts: Sequence[str]) -> NDArray[np.float32] | None:
        """(texts, columns): the row of an event that has the text in each text field, and no other field.

        The texts name or describe classes, so `card_lost` and `CardLost` count as two words. None without a text field.
        """
        spelled = [_WORD_BREAK.sub(" ", text) for text in texts]
        read = [field for field in self.fields if isinstance(field, Text | Sentence)]
        paths = {field.path for field in read if not field.by_trial} or {field.path for field in read}
        return self.encode([_event_with(text, paths) for text in spelled]) if paths else None

    def strangers(self, events: Sequence[Event], x: NDArray[np.float32]) -> list[int]:
        """The rows of `x = encode(events)` that have nothing to predict from, and are unlike the stream in that."""
        # One column nearly always settles it.
        if self._knows_blanks or not np.count_nonzero(x[:, 0] == self._blank_row[0, 0]):
            return []
        alike = np.flatnonzero((x == self._blank_row).all(axis=1)).tolist()
        return [row for row in alike if _is_blank(events[row], self.fields)]

    @cached_property
    def _blank_row(self) -> NDArray[np.float32]:
        return self.encode([{}])

    @cached_property
    def census(self) -> dict[str, int]:
        used = set(self.column_paths)
        waiting = {field.path for field in self.fields if field.by_trial} - used
        left_out = {field.path for field in self.fields} - used - waiting
        return {"used": len(used), "waiting": len(waiting), "left_out": len(left_out)}

    def outdated_by(self, newer: Encoding) -> bool:
        """Whether `newer` is better by enough to be worth encoding the labels again and refitting the model."""
        if self._settings != newer._settings or newer._knows_blanks > self._knows_blanks:
            return True
        if self._events < _ENOUGH_EVENTS and newer._events > _GROWTH * self._events:
            return True
        if newer.column_paths and not self.column_paths:
            return True
        readings = {field.identity: field for field in self.fields}
        staying = {field.identity for field in newer.fields}
        if any(field.by_trial and field.identity not in staying for field in self.fields if field.width):
            return True
        in_use = {field.path for field in self.fields if field.width}

        def improves(field: AnyField) -> bool:
            same: Any = readings.get(field.identity)
            if same is not None:
                return bool(same.outdated_by(field))
            if field.by_trial and field.width:
                return True
            if isinstance(field, Category) and (not field.weighty or (field.path, HashedCategory) in readings):
                return False
            # Replacing a reading takes clear evidence, so that a field near a threshold does not flap.
            return field.certain if field.path in in_use else field.width > 0

        return any(improves(field) for field in newer.fields if field.common)

    def to_json(self) -> bytes:
        return msgspec.json.encode(
            _Stored(FORMAT_VERSION, self._settings, self._events, self.fields, self._knows_blanks)
        )

    @classmethod
    def from_json(cls, data: bytes, options: EventOptions) -> Encoding:
        """Raises ValueError if the data is not sound, or needs another text model than the settings name."""
        stored = msgspec.json.decode(data, type=_Stored)
        if stored.version > FORMAT_VERSION:
            raise ValueError(f"the encoding has format {stored.version}, and this version reads {FORMAT_VERSION}")
        if sum(field.width for field in stored.fields) > MAX_COLUMNS:
            raise ValueError(f"the encoding has more than {MAX_COLUMNS} columns")
        for field in stored.fields:
            # Only the settings may name a model to load, never a message.
            if isinstance(field, Sentence) and (
                field.model != options.text_model or field.width != sentence_model(field.model).width
            ):
                raise ValueError("the encoding was made with another events.text_model")
        return cls(stored.fields, stored.events, stored.settings, stored.knows_blanks)


def infer_encoding(
    sample: Sequence[Event], labelled: Sequence[Event], options: EventOptions, jury: Jury | None = None
) -> Encoding:
    """`sample` is a uniform sample in arrival order. `labelled` events supply the fields and values that it lacks."""
    if options.text_model is not None:
        sentence_model(options.text_model)  # A wrong name is reported at once, not when text first arrives.
    settings = msgspec.json.encode(
        [options.id_field, options.ignore, options.kinds, options.text_model], order="sorted"
    )
    inferred, seen = infer_fields(sample, labelled, options), sample or labelled

    def presumed(rows: list[int]) -> NDArray[np.float32]:
        return Encoding(inferred.fields(), 0, "").encode([labelled[row] for row in rows])

    fields = inferred.fields(jury.adopted(inferred.trials, presumed) if jury else ())
    knows_blanks = sum(_is_blank(event, fields) for event in seen) >= _USUAL_BLANKS * len(seen)
    return Encoding(fields, len(sample), hashlib.sha256(settings).hexdigest()[:16], knows_blanks)


def _group_of(field: AnyField, place: int) -> Hashable:
    """Labels weigh each group of columns as one."""
    return field.identity if field.by_trial else (field.path, place >= field.first_of_meaning)


def _centres_and_scales(field: AnyField) -> list[tuple[float, float]]:
    return [(scale.centre, scale.scale) for scale in field.column_scales] or [(0.0, 1.0)] * field.width


def _event_with(text: str, paths: Iterable[FieldPath]) -> Event:
    event: dict[str, Any] = {}
    # A field may be text in some events and an object in others. The object comes first here, and stays.
    for path in sorted(paths, reverse=True):
        reduce(lambda holder, key: holder.setdefault(key, {}), path[:-1], event).setdefault(path[-1], text)
    return event


def _is_blank(event: Event, fields: Sequence[AnyField]) -> bool:
    # From Python a missing value may be NaN, which differs from itself.
    values = (nested(event, field.path) for field in fields if field.width)
    return all(value is None or value != value for value in values)


def _values(field: AnyField, holders: Sequence[Event]) -> Any:
    key = field.path[-1]
    if type(field) in (Numbers, Embedding) and isinstance(holders, EventBatch) and key in holders.vectors:
        return holders.vectors[key]
    return column(holders, key)


def _objects_at(path: FieldPath, found: dict[FieldPath, Sequence[Event]]) -> Sequence[Event]:
    """Each event's object at this path, or an empty one."""
    if path not in found:
        values = column(_objects_at(path[:-1], found), path[-1])
        found[path] = [value if type(value) is dict else as_object(value) for value in values]
    return found[path]
