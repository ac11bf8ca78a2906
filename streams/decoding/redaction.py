"""Takes the fields of `events.redact` out of whatever is passed on or stored."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from labelsieve.streams.decoding.objects import (
    pairs_of,
    repacked,
    repeats_a_key,
    resembles_an_object,
    unpacked_or_raise,
)
from labelsieve.streams.messages import Record


class Redactor:
    """Fields are named as in `events.ignore`. They are found wherever `as_object` finds them."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = tuple(patterns)

    def covers(self, name: str) -> bool:
        return _covers(self._patterns, name)

    def event(self, text: bytes) -> bytes:
        """From standard JSON. It is the same object if it has no such field."""
        if not self._patterns:
            return text
        event = msgspec.json.decode(text)
        # Of a key that comes twice, the earlier value is in the text alone.
        return text if (cleaned := msgspec.json.encode(self._without(event, ""))) == text else cleaned

    def record(self, record: Record) -> Record:
        """An event or an answer, to be quoted. Unless it is an object there is no telling what its parts are."""
        if not self._patterns:
            return record
        try:
            message = self._without(msgspec.json.decode(record.value or b"", type=dict[str, Any]), "")
            if "event" in message:
                message["event"] = self._without(message["event"], "") if type(message["event"]) is dict else None
            return replace(record, value=msgspec.json.encode(message))
        except ValueError, RecursionError:
            return replace(record, value=None)

    def _without(self, value: Any, prefix: str) -> Any:
        if type(value) is dict:
            names = ((key, prefix + key) for key in value)
            return {key: self._without(value[key], f"{name}.") for key, name in names if not self.covers(name)}
        if type(value) is str and _reaches(self._patterns, prefix):
            return self._string_without(value, prefix)
        if type(value) is list and not {dict, list, str}.isdisjoint(map(type, value)):
            return [self._without(each, prefix) for each in self._pairs_without(value, prefix)]
        return value

    def _string_without(self, text: str, prefix: str) -> str | None:
        """None if it may hold such a field, and cannot be read."""
        try:
            if (inner := unpacked_or_raise(text)) is None:
                return None if resembles_an_object(text) else text
            cleaned = self._without(inner, prefix)
            return text if cleaned == inner and not repeats_a_key(text) else repacked(cleaned, text)
        except RecursionError:  # No limit has been applied inside a string.
            return None

    def _pairs_without(self, items: list[Any], prefix: str) -> Iterator[Any]:
        """One by one, so that an item that is no pair does not shield those that are."""
        for item in items:
            if not (pairs := pairs_of([item])):
                yield item
            elif not self.covers(name := prefix + pairs[0][0]):
                yield self._pair_without(item, name)

    def _pair_without(self, pair: dict[str, Any] | list[Any], name: str) -> Any:
        if isinstance(pair, list):
            return [pair[0], self._without(pair[1], f"{name}.")]
        return {key: self._without(each, f"{name}.") for key, each in pair.items()}


@lru_cache(maxsize=4096)
def _covers(patterns: tuple[str, ...], name: str) -> bool:
    return any(name == each or fnmatchcase(name, each) or fnmatchcase(name, f"{each}.*") for each in patterns)


@lru_cache(maxsize=4096)
def _reaches(patterns: tuple[str, ...], prefix: str) -> bool:
    """Whether a pattern may cover a name that starts so."""
    parts = (re.split(r"[*?\[]", each, maxsplit=1) for each in patterns)
    return any(fixed.startswith(prefix) or (rest and prefix.startswith(fixed)) for fixed, *rest in parts)
