"""Shows an event to a person, in a terminal or in Label Studio."""

import unicodedata
from collections.abc import Iterator
from typing import Any

import msgspec

_MOST_ITEMS_SHOWN = 16
_INVISIBLE = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def event_lines(event: msgspec.Raw) -> list[tuple[str, str]]:
    """The event's fields as names and values for a person to read. Nested names are joined by dots."""
    return list(_fields("", msgspec.json.decode(event)))


def printable(text: str) -> str:
    """Control characters as escapes, so that text can neither move a terminal's cursor nor reorder its line."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in _INVISIBLE or character in _REORDERING
        else character
        for character in text
    )


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list) and len(value) > _MOST_ITEMS_SHOWN and all(type(x) in (int, float) for x in value):
        yield name, f"[{len(value):,} numbers]"
    else:
        yield name, value if isinstance(value, str) else msgspec.json.encode(value).decode()
