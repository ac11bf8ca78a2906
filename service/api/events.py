"""Reads the events that a program hands over, as if they had come through the events topic."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from labelsieve.streams.decoding.batch_decoder import BatchDecoder
from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.options import EventOptions

Given = Iterable[Mapping[str, Any]]


class Batch(NamedTuple):
    ids: Sequence[str]
    events: Sequence[Event]
    json_of: Callable[[int], bytes]


class EventReader:
    def __init__(self, options: EventOptions) -> None:
        self._decoder = Decoder(options)
        self._batch_decoder = BatchDecoder(self._decoder, options)

    def read(self, events: Given, number: int, prefix: str = "") -> Batch:
        """An event without an id gets its number, counted from `number`. Raises UserError for a bad one."""
        given = events if isinstance(events, Sequence) else list(several(events))
        if flat := self._batch_decoder.from_objects(given):
            ids, decoded = flat
        else:
            read = [self._decoded(event, at) for at, event in enumerate(given, number)]
            ids, decoded = [each[0] for each in read], [each[1] for each in read]
        return Batch(
            [each or f"{prefix}{at}" for at, each in enumerate(ids, number)], decoded, lambda row: to_json(given[row])
        )

    def _decoded(self, event: Mapping[str, Any], number: int) -> tuple[str | None, Event, bytes]:
        try:
            return self._decoder.event(to_json(event))
        except BadMessageError as error:
            raise UserError(f"event {number:,} (counted from 0) cannot be used: {error.detail}") from None


def several(events: Given) -> Given:
    if isinstance(events, Mapping) or hasattr(events, "columns"):
        raise UserError('give a list of events: [event] for one, or frame.to_dict("records") for a data frame')
    return events


def to_json(value: object) -> bytes:
    """Also takes NumPy's numbers and arrays, dates and any mapping. Raises BadMessageError for the rest."""
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadMessageError("invalid_json", str(error)) from None


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
