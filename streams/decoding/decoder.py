"""Turns the bytes of a message into an event or an answer, within the limits."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

import msgspec

from labelsieve.streams.decoding.avro import MAGIC_BYTES, SchemaRegistry
from labelsieve.streams.decoding.event_batch import column
from labelsieve.streams.decoding.keys import KEY_FIELD, id_in_key
from labelsieve.streams.decoding.objects import nested
from labelsieve.streams.decoding.redaction import Redactor
from labelsieve.streams.decoding.standard import standard_json
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Example, Origin, Record, Vote
from labelsieve.streams.options import EventOptions
from labelsieve.streams.orders import Moment, Order

Event = dict[str, Any]
Label = str | int | float | bool | list[float]
"""An array is a label only in regression."""

MAX_ID_LENGTH, MAX_LABELLER_LENGTH = 512, 128
_ANSWER_ALLOWANCE = 16 * 1024
"""Bytes that an answer may add around an event of the largest size."""
_NON_FINITE_LABEL = re.compile(rb'"label"\s*:\s*(NaN|-?Infinity|-?[0-9.]+[eE])')
"""Read as null, it would retract a label that was paid for."""

_decode_json = msgspec.json.Decoder().decode
_decode_example = msgspec.json.Decoder(Example).decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Answer(NamedTuple):
    id: str
    label: Label | None
    """None retracts an earlier label or skips the request."""
    event: bytes | None = None
    """The event as JSON, where the answer brings it."""
    reopen: bool = False
    """With a label of None: the request is to be open again."""
    labeller: str | None = None
    source: Origin = "person"
    time: datetime | None = None
    round: int = 1
    """Of the request, where a labelling tool repeats it."""
    votes: tuple[Vote, ...] = ()
    """Where the message is a row of an export. They then take the place of its label."""


class Forget(NamedTuple):
    id: str


Said = Answer | Forget | Order
"""A message on the labels topic."""


class Decoder:
    """Reads the events and labels topics. A message that cannot be used raises BadMessageError."""

    def __init__(self, options: EventOptions) -> None:
        self._options = options
        self._id_field = options.id_field
        self._id_path = options.id_field.split(".") if "." in options.id_field else None
        self.reads_keys = options.id_field == KEY_FIELD
        self._max_bytes = options.max_bytes
        self._surely_small = 2 * min(options.max_fields, options.max_vector_length)
        """In bytes. A field or an item takes at least two."""
        self.redactor = Redactor(options.redact)
        self._registry = SchemaRegistry(options) if options.schema_registry_url else None

    def event(self, value: bytes | None) -> tuple[str | None, Event, bytes]:
        """The event's id if it has one, the event, and the event as standard JSON."""
        event, text = self.content(value)
        return self.identifier(event), event, text

    def record(self, record: Record) -> tuple[str | None, Event, bytes]:
        """As `event`, where the id may be in the key."""
        event, text = self.content(record.value)
        if self.reads_keys and record.key:
            return self.id_in(record.key), event, text
        return self.identifier(event), event, text

    def id_in(self, key: bytes) -> str | None:
        return _identifier(id_in_key(key, self._registry))

    def content(self, value: bytes | None) -> tuple[Event, bytes]:
        event, text = self._object(value, self._max_bytes)
        # Searching the bytes for a bracket is far quicker than visiting the values.
        if len(text) > self._surely_small or text.count(b"{") + text.count(b"[") > self._options.max_depth:
            self._check_shape(event, text)
        return event, text

    def identifier(self, event: Event) -> str | None:
        value = event.get(self._id_field)
        if type(value) is str and 0 < len(value) <= MAX_ID_LENGTH:
            return value
        return _identifier(nested(event, self._id_path) if value is None and self._id_path else value)

    def identifiers(self, events: Sequence[Event]) -> Sequence[str | None]:
        if self._id_path:
            return list(map(self.identifier, events))
        values = column(events, self._id_field)
        types = set(map(type, values))
        if types == {type(None)} or (types == {str} and all(values) and max(map(len, values)) <= MAX_ID_LENGTH):
            return values
        return list(map(_identifier, values))

    def answer(self, value: bytes | None) -> Said:
        message, text = self._object(value, self._max_bytes + _ANSWER_ALLOWANCE)
        if "change" in message and "id" not in message:
            order: Order = _converted(message, Order, "bad_change", "it is no change that can be made")
            return order
        if message.get("forget") is True:
            return Forget(_answered_id(message))
        number, reopen = message.get("round"), message.get("reopen") is True
        about = _labeller(message), _source(message), _time(message), number if type(number) is int else 1
        return Answer._make((*self._label(message, text, value), reopen, *about, _exported_votes(message)))

    def orders(self, records: Iterable[Record]) -> Iterator[Order]:
        """Those among records of the labels topic, without reading the many answers."""
        for record in records:
            with suppress(BadMessageError):
                if b'"change"' in (record.value or b"") and isinstance(said := self.answer(record.value), Order):
                    yield said

    def example(self, value: bytes | None) -> Example:
        """Its event is within the limits, and redacted."""
        try:
            example = _decode_example(value or b"")
        except (ValueError, RecursionError) as error:
            raise BadMessageError("invalid_json", f"it is not an example: {error}") from None
        example.event = msgspec.Raw(self.redactor.event(self.content(bytes(example.event))[1]))
        return example

    def _label(self, message: Event, text: bytes, value: bytes | None) -> tuple[str, Label | None, bytes | None]:
        identifier = _answered_id(message)
        if "label" not in message:
            raise BadMessageError("bad_label", 'the answer has no "label"; send null to skip or retract')
        if type(label := unlisted(message["label"])) in (str, bool):  # In regression, a list of one number stays.
            message["label"] = label
        if not _is_label(message["label"]):
            raise BadMessageError(
                "bad_label", "a label is a string, a number, true, false, null or an array of numbers"
            )
        if message["label"] is None and text is not value and self._has_non_finite_label(value or b""):
            raise BadMessageError("bad_label", "the label is not a finite number; send null to skip or retract")
        if message.get("event") is None:
            return identifier, message["label"], None
        if type(message["event"]) is not dict:
            raise BadMessageError("not_an_object", 'the answer\'s "event" is not a JSON object')
        return identifier, message["label"], self.redactor.event(self.event(bytes(_decode_members(text)["event"]))[2])

    def _has_non_finite_label(self, value: bytes) -> bool:
        if self._registry and value.startswith(MAGIC_BYTES):
            value = self._registry.to_json(value)
        return bool(_NON_FINITE_LABEL.search(value))

    def _object(self, value: bytes | None, max_bytes: int) -> tuple[Event, bytes]:
        if value is None:
            raise BadMessageError("tombstone", "the message has no value")
        if len(value) > max_bytes:
            raise self._too_large(value)
        try:
            message = _decode_json(value)
        except ValueError, RecursionError:
            return self._object(self._as_standard_json(value), max_bytes)
        if type(message) is not dict:
            raise BadMessageError("not_an_object", "the message is not a JSON object")
        return message, value

    def _as_standard_json(self, value: bytes) -> bytes:
        if not value.startswith(MAGIC_BYTES):
            return standard_json(value)
        if self._registry is None:
            raise BadMessageError("invalid_json", "the message looks like Avro; set events.schema_registry_url")
        return standard_json(self._registry.to_json(value))

    def _too_large(self, value: bytes) -> BadMessageError:
        return BadMessageError("too_large", f"{len(value)} bytes are more than events.max_bytes ({self._max_bytes})")

    def _check_shape(self, event: Event, text: bytes) -> None:
        options = self._options
        unvisited = len(text) - len(text.replace(b"[", b"").replace(b"{", b"")) - 1
        level: list[Any] = [event]
        fields = 0
        for _ in range(options.max_depth):
            children: list[Any] = []
            for container in level:
                if type(container) is dict:
                    fields += len(container)
                elif len(container) > options.max_vector_length:
                    raise BadMessageError(
                        "vector_too_long",
                        f"an array is longer than events.max_vector_length ({options.max_vector_length})",
                    )
                # Once every bracket is accounted for, the numbers of an embedding need no visit.
                if unvisited > len(children):
                    values = container.values() if type(container) is dict else container
                    children += [value for value in values if type(value) is dict or type(value) is list]
            if fields > options.max_fields:
                raise BadMessageError("too_many_fields", f"more fields than events.max_fields ({options.max_fields})")
            if not children:
                return
            level, unvisited = children, unvisited - len(children)
        raise BadMessageError("too_deep", f"nested deeper than events.max_depth ({options.max_depth})")


def _answered_id(message: Event) -> str:
    if (identifier := _identifier(message.get("id"))) is None:
        raise BadMessageError("bad_id", 'the answer has no "id"')
    return identifier


def unlisted(label: Any) -> Any:
    """A list of one class stands for that class."""
    return label[0] if isinstance(label, list) and len(label) == 1 and label[0] is not None else label


def labeller_name(name: object) -> str | None:
    """Raises BadMessageError. None is the one labeller who has no name."""
    if name is not None and type(name) not in (str, int):
        raise BadMessageError("bad_labeller", "a labeller is a string or a whole number")
    if len(text := " ".join(str(name).split())) > MAX_LABELLER_LENGTH:
        raise BadMessageError("bad_labeller", f"the labeller's name is longer than {MAX_LABELLER_LENGTH} characters")
    return None if name is None else text or None


def _labeller(message: Event) -> str | None:
    return labeller_name(message["labeller"]) if "labeller" in message else None


def _source(message: Event) -> Origin:
    source: Origin = "person" if message.get("source") is None else message["source"]
    if source not in get_args(Origin):
        raise BadMessageError("bad_source", 'the "source" of an answer is person, machine or outcome')
    return source


def _time(message: Event) -> datetime | None:
    if (given := message.get("answered_at")) is None:
        return None
    return _in_utc(_converted(given, Moment, "bad_time", 'write "answered_at" as in 2027-01-31T09:30:00Z'))


def _exported_votes(message: Event) -> tuple[Vote, ...]:
    """None unless they bear the label out: somebody may have corrected that in the file."""
    if "votes" not in message or message.get("event") is None or not {"labeller", "source"}.isdisjoint(message):
        return ()
    try:
        votes = [vote for vote in msgspec.convert(message["votes"], list[Vote]) if vote.stands]
    except msgspec.ValidationError:
        return ()
    if message["label"] not in (vote.label for vote in votes):
        return ()
    return tuple(Vote(labeller_name(each.labeller), each.source, each.label, _in_utc(each.time)) for each in votes)


def _in_utc(moment: datetime | None) -> datetime | None:
    return moment.astimezone(UTC) if moment and moment.tzinfo and 1 < moment.year < 9999 else None


def _converted(value: object, kind: Any, reason: str, advice: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise BadMessageError(reason, f"{advice}: {error}") from None


def _is_label(value: object) -> bool:
    if isinstance(value, list):
        return all(type(item) in (int, float) for item in value)
    return not isinstance(value, dict)


def _identifier(value: object) -> str | None:
    if value is None or value == "":
        return None
    if isinstance(value, dict):
        raise BadMessageError("bad_id", "the id is an object; name the member that is the id in events.id_field")
    if isinstance(value, bool | list):
        raise BadMessageError("bad_id", "an id is a string or a number")
    if isinstance(value, float) and abs(value) >= 2**53:
        raise BadMessageError("bad_id", "the id is a floating-point number too large to be exact; send it as a string")
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > MAX_ID_LENGTH:
        raise BadMessageError("bad_id", f"the id is longer than {MAX_ID_LENGTH} characters")
    return text
