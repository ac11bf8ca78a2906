"""What a transport reads and writes, and the messages of the public topics."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import repeat
from operator import attrgetter
from typing import Any, Literal

import msgspec

from labelsieve.streams.errors import BadMessageError

Headers = Sequence[tuple[str, bytes | None]] | None


class Record(msgspec.Struct, frozen=True, gc=False):
    """A message as read, with its place in the log."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Headers = None


class Message(msgspec.Struct, frozen=True, gc=False):
    """A message to write. A value of None deletes the key from a compacted topic."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = None
    """The embedded log has none."""


MAX_KEY_BYTES, MAX_HEADER_BYTES = 2048, 64 * 1024
"""Larger ones are not passed on, so that no input can make an output too large to write."""
_BYTES_AROUND_A_HEADER = 4
MAX_PAYLOAD_BYTES = 4096
"""How much of a rejected message is quoted. Its source position leads to the rest."""

Value = str | float | list[float]
"""A label or a prediction: a class, a number, or several numbers."""

Origin = Literal["person", "machine", "outcome"]
"""An answer's source."""
Voter = tuple[str | None, Origin]
"""A labeller's name, and their source."""

_KEY, _HEADERS = attrgetter("key"), attrgetter("headers")
_encode = msgspec.json.Encoder().encode


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    """What the model with the version `model` says of one event. It is None before any label.

    >>> Sieve().process([{"id": "e1", "size": 3}])
    [Prediction(id='e1', prediction=None, confidence=None, model=..., low=None, high=None, auto=None, ...)]
    """

    id: str
    prediction: Value | None
    confidence: float | None
    model: int
    low: Value | None = None
    high: Value | None = None
    """In regression, the interval that holds the label with probability `confidence`."""
    auto: bool | None = None
    """With `decisions.max_error`: whether it is safe to act on."""
    probabilities: dict[Any, float] | None = None
    """With `decisions.probabilities`: the likeliest classes, in order. In Python they keep their type."""


class Request(msgspec.Struct, omit_defaults=True):
    id: str
    kind: str
    event: msgspec.Raw
    probability: float | None = None
    """For a quiz, the chance that this event had of being drawn."""
    retrospective: bool = False
    """A quiz that was drawn later, from the sample. Other quizzes stand for the same events."""
    round: int = 1
    """Above 1, people are asked again."""
    answered_by: list[str | None] = []
    """Then it is for somebody else than these."""


class MachineRequest(Request):
    pass


class Vote(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    labeller: str | None
    source: Origin
    label: Value
    time: datetime | None
    """None if release 0.1.0 took it."""
    round: int = 1
    retracted: bool = False
    retired: bool = False
    """Its class is."""

    @property
    def voter(self) -> Voter:
        return self.labeller, self.source

    @property
    def stands(self) -> bool:
        return not (self.retracted or self.retired)


def is_quiz(kind: str, probability: float | None) -> bool:
    """A request to learn from may be drawn as a quiz too, and then has a probability."""
    return kind == "quiz" or probability is not None


class Example(msgspec.Struct, omit_defaults=True):
    id: str
    label: Value | None
    """The consensus. None if no vote stands."""
    kind: str
    event: msgspec.Raw
    probability: float | None = None
    retrospective: bool = False
    votes: tuple[Vote, ...] = ()
    round: int = 1
    """The last one that has ended."""

    @property
    def is_quiz(self) -> bool:
        return is_quiz(self.kind, self.probability)

    @property
    def all_votes(self) -> tuple[Vote, ...]:
        """The examples of release 0.1.0 have only a label."""
        return self.votes or (() if self.label is None else (Vote(None, "person", self.label, None),))

    def exported(self) -> dict[str, Any]:
        """All but the event, as plain values."""
        # Other quizzes already stand for the events of a retrospective one, so it must get no weight.
        probability = None if self.retrospective else self.probability
        row = {"id": self.id, "label": self.label, "kind": self.kind, "probability": probability}
        return row | {"votes": list(msgspec.to_builtins(self.all_votes))}


class Erased(msgspec.Struct):
    """An example that is to be deleted."""

    id: str


class Source(msgspec.Struct):
    topic: str
    partition: int
    offset: int


class Rejected(msgspec.Struct):
    reason: str
    detail: str
    source: Source
    payload: str | None
    truncated: bool


Output = Request | Example | Erased | Rejected
"""What the learner has to say."""
_TOPICS: dict[type, str] = {Request: "requests", MachineRequest: "machine-requests"}


def as_message(topic: Callable[[str], str], body: Output, key: bytes | None = None) -> Message:
    """`topic` gives a topic's full name. `key` is that of a request's event."""
    if isinstance(body, Rejected):
        return Message(topic("rejected"), None, _encode(body))
    value = None if isinstance(body, Erased) else _encode(body)
    return Message(topic(_TOPICS.get(type(body), "examples")), key or body.id.encode(), value)


def key_of(record: Record) -> bytes | None:
    return record.key if record.key and len(record.key) <= MAX_KEY_BYTES else None


def keyed_predictions(
    topic: str, records: Sequence[Record], ids: Sequence[str], bodies: Iterable[Prediction]
) -> Iterable[Message]:
    """Each has its record's headers, and its key or else the id."""
    keys: Iterable[bytes] = map(str.encode, ids)
    if any(map(_KEY, records)):
        keys = [key_of(record) or each.encode() for record, each in zip(records, ids, strict=True)]
    headers = [each if each and _size(each) <= MAX_HEADER_BYTES else None for each in map(_HEADERS, records)]
    return map(Message, repeat(topic), keys, map(_encode, bodies), headers)


def _size(headers: Iterable[tuple[str, bytes | None]]) -> int:
    size = 0
    for name, value in headers:
        size += len(name) + len(value or b"") + _BYTES_AROUND_A_HEADER
    return size


def rejection(record: Record, error: BadMessageError) -> Rejected:
    value = record.value
    return Rejected(
        reason=error.reason,
        detail=error.detail[:MAX_PAYLOAD_BYTES],
        source=Source(record.topic, record.partition, record.offset),
        payload=None if value is None else value[:MAX_PAYLOAD_BYTES].decode(errors="replace"),
        truncated=value is not None and len(value) > MAX_PAYLOAD_BYTES,
    )
