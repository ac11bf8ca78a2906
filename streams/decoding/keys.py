"""Reads a Kafka key as an id, in the forms that the usual serializers and connectors give it."""

from contextlib import suppress

import msgspec

from labelsieve.streams.decoding.avro import MAGIC_BYTES, SchemaRegistry
from labelsieve.streams.errors import BadMessageError

KEY_FIELD = "@key"
_INTEGER_SIZES = (4, 8)


def id_in_key(key: bytes, registry: SchemaRegistry | None) -> object:
    """Text as it is. Of JSON or Avro with one member, that member. Other bytes as an integer, or in hexadecimal."""
    if registry and key.startswith(MAGIC_BYTES):
        with suppress(BadMessageError):
            return _unwrapped(msgspec.json.decode(registry.to_json(key)))
    with suppress(ValueError, RecursionError):
        if key.startswith((b"{", b'"')):
            return _unwrapped(msgspec.json.decode(key))
    with suppress(UnicodeError):
        if (text := key.decode()).isprintable():
            return text
    return int.from_bytes(key, signed=True) if len(key) in _INTEGER_SIZES else key.hex()


def _unwrapped(key: object) -> object:
    if isinstance(key, dict) and key.keys() == {"schema", "payload"}:
        return _unwrapped(key["payload"])
    if isinstance(key, dict) and len(key) == 1:
        return _unwrapped(*key.values())
    return msgspec.json.encode(key).decode() if isinstance(key, dict | list) else key
