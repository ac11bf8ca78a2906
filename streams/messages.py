"""What a transport reads and writes, and the messages of the public topics."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import msgspec

from labelsieve.streams.errors import BadMessageError


class Record(msgspec.Struct, frozen=True, gc=False):
    """A message as read, with its place in the log."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Message(msgspec.Struct, frozen=True, gc=False):
    """A message to write. A value of None deletes the key from a compacted topic."""

    topic: str
    key: bytes | None
    value: bytes | None


MAX_PAYLOAD_BYTES = 4096
"""How much of a rejected message is quoted. Its source position leads to the rest."""

Value = str | float | list[float]
"""A label or a prediction: a class, a number, or several numbers."""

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
    probabilities: dict[str, float] | None = None
    """With `decisions.probabilities`: the likeliest classes, in order."""


class Request(msgspec.Struct, omit_defaults=True):
    id: str
    kind: str
    event: msgspec.Raw
    probability: float | None = None
    """For a quiz, the chance that this event had of being drawn."""
    retrospective: bool = False
    """A quiz that was drawn later, from the sample. Other quizzes stand for the same events."""


class Example(msgspec.Struct, omit_defaults=True):
    id: str
    label: Value | None
    """None after a retraction."""
    kind: str
    event: msgspec.Raw
    probability: float | None = None
    retrospective: bool = False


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


def as_message(topic: Callable[[str], str], body: Output) -> Message:
    """`topic` gives a topic's full name."""
    if isinstance(body, Rejected):
        return Message(topic("rejected"), None, _encode(body))
    value = None if isinstance(body, Erased) else _encode(body)
    return Message(topic("requests" if isinstance(body, Request) else "examples"), body.id.encode(), value)


def keyed_predictions(topic: str, ids: Sequence[str], bodies: Iterable[Prediction]) -> Iterable[Message]:
    return map(Message, repeat(topic), map(str.encode, ids), map(_encode, bodies))


def rejection(record: Record, error: BadMessageError) -> Rejected:
    value = record.value
    return Rejected(
        reason=error.reason,
        detail=error.detail[:MAX_PAYLOAD_BYTES],
        source=Source(record.topic, record.partition, record.offset),
        payload=None if value is None else value[:MAX_PAYLOAD_BYTES].decode(errors="replace"),
        truncated=value is not None and len(value) > MAX_PAYLOAD_BYTES,
    )
