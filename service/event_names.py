"""Tells apart events that share an id, as when the id names a customer or a sensor.

The first such event to be requested or labelled goes by the id itself. Each other one goes by the id with a digest of
its content, so a resend gets the same name again.
"""

import hashlib
from typing import Any

import msgspec

from labelsieve.streams.decoding.decoder import MAX_ID_LENGTH
from labelsieve.streams.messages import Record

_DIGEST_BYTES = 6
_LONGEST_STEM = MAX_ID_LENGTH - 1 - 2 * _DIGEST_BYTES


def place_of(record: Record) -> str:
    """The id of an event that has none."""
    return f"{record.partition}-{record.offset}"


def qualified(identifier: str, event: bytes) -> str:
    return f"{stem(identifier)}#{_digest(event)}"


def stem(identifier: str) -> str:
    """As much of an id as leaves room for the digest."""
    return identifier[:_LONGEST_STEM]


def same_event(one: bytes, other: bytes) -> bool:
    return one == other or _digest(one) == _digest(other)


def is_named(name: str, identifier: str, event: bytes) -> bool:
    """Whether `name` is this event's id, or its id with its digest."""
    return name == identifier or (name.startswith(f"{stem(identifier)}#") and name == qualified(identifier, event))


def _digest(event: bytes) -> str:
    content = msgspec.json.decode(event)
    # Neither is a feature, and an event that comes back with its label often has gained or lost them.
    content.pop("id", None)
    content.pop("label", None)
    return hashlib.blake2b(msgspec.json.encode(_plain(content), order="sorted"), digest_size=_DIGEST_BYTES).hexdigest()


def _plain(value: Any) -> Any:
    """Without what changes when another program writes the same JSON: nulls, and 1.0 for 1."""
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items() if each is not None}
    if type(value) is list:
        return [_plain(each) for each in value]
    return int(value) if type(value) is float and value.is_integer() else value
