"""Finds the members of a value, however it was wrapped on its way. Every dotted name is followed by this rule."""

import binascii
from collections.abc import Sequence
from typing import Any

import msgspec

_MOST_ITEMS = 256
_PAIR_KEYS = (("key", "value"), ("name", "value"), ("Key", "Value"), ("Name", "Value"), ("k", "v"))
_VALUE_KEYS = frozenset(value for _, value in _PAIR_KEYS)
BASE64_STARTS = ("eyJ", "ewo", "ew0", "eyA")
"""A brace, and then a quote or white space."""
_NOTHING: dict[str, Any] = {}


def as_object(value: Any) -> dict[str, Any]:
    """An object, JSON in a string or in base64, or a list of pairs; otherwise empty. Do not change the result.

    Any other list of objects gives a list of values for each of their keys.
    """
    if type(value) is str:
        value = unpacked(value)
    if type(value) is dict:
        return value
    if type(value) is not list or not value or type(value[0]) not in (dict, list):
        return _NOTHING
    if pairs := pairs_of(value):
        return dict(pairs)
    members: dict[str, list[Any]] = {}
    for item in value[:_MOST_ITEMS]:
        for key, member in item.items() if type(item) is dict else ():
            if key not in members:
                members[key] = member.copy() if type(member) is list else [member]
            else:
                members[key] += member if type(member) is list else (member,)
    return members


def unpacked(text: str) -> Any:
    """The object or the array that a string holds, or None."""
    try:
        if text.startswith(BASE64_STARTS):
            return msgspec.json.decode(binascii.a2b_base64(text))
        return msgspec.json.decode(text) if text.lstrip().startswith(("{", "[")) else None
    except ValueError, RecursionError:
        return None


def repacked(value: Any, like: str) -> str:
    """The reverse of `unpacked`."""
    text = msgspec.json.encode(value)
    return (binascii.b2a_base64(text, newline=False) if like.startswith(BASE64_STARTS) else text).decode()


def pairs_of(items: list[Any]) -> list[tuple[str, Any]]:
    """The name and the value in each item, if all are like `{"key": "size", "value": 3}` or `["size", 3]`."""
    pairs = []
    for item in items:
        if type(item) is dict and len(item) <= 3 and not _VALUE_KEYS.isdisjoint(item):
            item = next(([item[name], item[value]] for name, value in _PAIR_KEYS if name in item and value in item), ())
        if type(item) is not list or len(item) != 2 or type(item[0]) is not str:
            return []
        pairs.append((item[0], item[1]))
    return pairs


def nested(value: Any, path: Sequence[str]) -> Any:
    for key in path:
        value = (value if type(value) is dict else as_object(value)).get(key)
    return value


def lookup(holder: object, name: str) -> object:
    """A dot leads into a nested object, unless a key is spelled with it."""
    members = as_object(holder)
    if name in members:
        return members[name]
    outer, dot, inner = name.partition(".")
    return lookup(members[outer], inner) if dot and outer in members else None
