"""Finds the members of a value, however it was wrapped on its way. Every dotted name is followed by this rule."""

import binascii
import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from labelsieve.streams.decoding.standard import standard_json
from labelsieve.streams.errors import BadMessageError

FieldPath = tuple[str, ...]

_MOST_ITEMS = 256
_PAIR_KEYS = (("key", "value"), ("name", "value"), ("Key", "Value"), ("Name", "Value"), ("k", "v"))
_VALUE_KEYS = frozenset(value for _, value in _PAIR_KEYS)
BASE64_STARTS = ("eyI", "eyJ", "eyK", "eyL", "eyA", "ewo", "ew0", "ewk")
"""A brace, and then a quote or white space."""
_FROM_URL_SAFE, _NOT_BASE64 = bytes.maketrans(b"-_", b"+/"), re.sub(rb"[\w+/-]", b"", bytes(range(256)))
_JSON_START = re.compile(r"\ufeff?\s*[{\[]")
_FIRST_KEY = re.compile(rb"""(?:\xef\xbb\xbf|\\[nrt]|[\s\d\[\]",.\\])*+\{(?:\\[nrt]|[\s\\])*+["'][^"']*+["']\s*:""")
"""After whatever may lead up to an object in JSON, also with the escapes of a second encoding."""
_BASE64_GLANCE = 256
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
        return unpacked_or_raise(text)
    except RecursionError:
        return None


def unpacked_or_raise(text: str) -> Any:
    """As `unpacked`, but raises RecursionError for what is too deep to read."""
    if not (content := _json_in(text)):
        return None
    try:
        return msgspec.json.decode(content)
    except ValueError:
        try:
            # The second reader is slow, and without a quote there is no member to find.
            return msgspec.json.decode(standard_json(content)) if b'"' in content else None
        except BadMessageError as error:
            if error.reason == "too_deep":
                raise RecursionError from None
            return None


def repeats_a_key(text: str) -> bool:
    """Of a string that can be unpacked. The key's earlier value is then in the text alone."""
    repeats: list[int] = []
    json.loads(_json_in(text), object_pairs_hook=lambda pairs: repeats.append(len(pairs) - len(dict(pairs))))
    return any(repeats)


def resembles_an_object(text: str) -> bool:
    """Whether a person could find members in it, even if it is cut short or no JSON at all."""
    plain, packed = text.encode(errors="replace"), _from_base64(text[:_BASE64_GLANCE])
    return bool(_FIRST_KEY.match(plain) or _FIRST_KEY.match(packed))


def _json_in(text: str) -> bytes:
    if text.startswith(BASE64_STARTS):
        return _from_base64(text)
    return text.encode(errors="replace") if _JSON_START.match(text) else b""


def _from_base64(text: str) -> bytes:
    """In either alphabet, and wherever it ends."""
    digits = text.encode(errors="replace").translate(_FROM_URL_SAFE, _NOT_BASE64)
    return binascii.a2b_base64(digits + (b"A==" if len(digits) % 4 == 1 else b"=="))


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
