"""Reads the events that a program hands over, as if they had come through the events topic."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from labelsieve.service.api.frames import Frame, frame_events, is_frame
from labelsieve.service.api.json_forms import event_json
from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.options import EventOptions

Rows = Iterable[Mapping[Any, Any]]
Given = Rows | Frame

_NOT_FINITE = frozenset({"nan", "inf", "-inf"})


class Batch(NamedTuple):
    ids: Sequence[str]
    events: Sequence[Event]
    json_of: Callable[[int], bytes]


class EventReader:
    def __init__(self, options: EventOptions) -> None:
        self._options = options
        self._decoder = Decoder(options)
        self._batch_decoder = BatchDecoder(self._decoder, options)

    def read(self, events: Given, number: int, prefix: str = "", columns: Sequence[str] = ()) -> Batch:
        """An event without an id gets its number, counted from `number`. Raises UserError for a bad one.

        `columns` names those of an array.
        """
        given = events if type(events) is list else self._listed(events, columns, number)
        flat = self._batch_decoder.from_objects(given)
        # An id that is NaN is missing, which only the way through JSON finds.
        if flat and _NOT_FINITE.isdisjoint(flat.ids):
            ids, decoded = flat
        else:
            read = [self._decoded(event, at) for at, event in enumerate(given, number)]
            ids, decoded = [each[0] for each in read], [each[1] for each in read]
        names = [each or f"{prefix}{at}" for at, each in enumerate(ids, number)]
        return Batch(names, decoded, lambda row: event_json(given[row]))

    def _listed(self, events: Given, columns: Sequence[str], number: int) -> Sequence[Mapping[Any, Any]]:
        if is_frame(events):
            return frame_events(events, self._options, columns, number, keep_nan=True)
        return events if isinstance(events, Sequence) else list(several(events))

    def _decoded(self, event: Mapping[Any, Any], number: int) -> tuple[str | None, Event, bytes]:
        try:
            return self._decoder.event(event_json(event))
        except BadMessageError as error:
            raise UserError(f"event {number:,} (counted from 0) cannot be used: {error.detail}") from None


def several(events: Rows) -> Rows:
    if isinstance(events, Mapping):
        raise UserError("give a list of events or a data frame: [event] for one")
    if isinstance(events, np.ndarray) and events.dtype != object:
        raise UserError(f"an array of events has a row for each and two dimensions, and this one has {events.ndim}")
    if hasattr(type(events), "columns"):
        raise UserError(f"a {type(events).__name__} cannot be read; collect it into a pandas or polars DataFrame")
    return events
