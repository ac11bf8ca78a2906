"""Turns the bytes of a message into an event or an answer, within the limits."""

from typing import Any, NamedTuple

import msgspec

from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.options import EventOptions

Event = dict[str, Any]
Label = str | int | float | bool

MAX_ID_LENGTH = 512
_ANSWER_ALLOWANCE = 16 * 1024
"""Bytes that an answer may add around an event of the largest size."""

_decode_json = msgspec.json.Decoder().decode


class Answer(NamedTuple):
    id: str
    label: Label | None
    """None retracts an earlier label or skips the request."""
    event: bytes | None
    """The event as JSON, where the answer brings it."""


class Decoder:
    """Reads the events and labels topics. A message that cannot be used raises BadMessageError."""

    def __init__(self, options: EventOptions) -> None:
        self._options = options
        self._id_field = options.id_field
        self._max_bytes = options.max_bytes

    def event(self, value: bytes | None) -> tuple[str | None, Event, bytes]:
        """The event's id if it has one, the event, and the event as JSON."""
        event, text = self._object(value, self._max_bytes)
        return _identifier(event.get(self._id_field)), event, text

    def answer(self, value: bytes | None) -> Answer:
        message, _ = self._object(value, self._max_bytes + _ANSWER_ALLOWANCE)
        identifier = _identifier(message.get("id"))
        if identifier is None:
            raise BadMessageError("bad_id", 'the answer has no "id"')
        if "label" not in message:
            raise BadMessageError("bad_label", 'the answer has no "label"; send null to skip or retract')
        if isinstance(message["label"], dict | list):
            raise BadMessageError("bad_label", "a label is a string, a number, true, false or null")
        event = message.get("event")
        return Answer(
            identifier, message["label"], None if event is None else self.event(msgspec.json.encode(event))[2]
        )

    def _object(self, value: bytes | None, max_bytes: int) -> tuple[Event, bytes]:
        if value is None:
            raise BadMessageError("tombstone", "the message has no value")
        if len(value) > max_bytes:
            raise BadMessageError("too_large", f"{len(value)} bytes are more than events.max_bytes allows")
        try:
            message = _decode_json(value)
        except (ValueError, RecursionError) as error:
            raise BadMessageError("invalid_json", str(error)) from None
        if type(message) is not dict:
            raise BadMessageError("not_an_object", "the message is not a JSON object")
        return message, value


def _identifier(value: object) -> str | None:
    if value is None or value == "":
        return None
    if isinstance(value, bool | dict | list):
        raise BadMessageError("bad_id", "an id is a string or a number")
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > MAX_ID_LENGTH:
        raise BadMessageError("bad_id", f"the id is longer than {MAX_ID_LENGTH} characters")
    return text
