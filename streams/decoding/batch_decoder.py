"""The quick way to read a batch of flat events: one typed decoder checks them and makes a table.

It learns the keys from the events. Any other batch is left to `Decoder`, which gives the same values and names faults.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import repeat
from operator import or_
from types import GenericAlias
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import astuple

from labelsieve.streams.decoding.decoder import Decoder, Event
from labelsieve.streams.decoding.embeddings import SHORTEST_VECTOR, vectors_from_json, vectors_from_lists
from labelsieve.streams.decoding.event_batch import CHARACTER_BYTES, NUMBER_BYTES, EventBatch, column
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.options import EventOptions
from labelsieve.streams.values import Floats

_MOST_KEYS = 1024
_WIDENINGS_PER_BATCH = 4
_EVENTS_PER_KEY, _MOST_KEYS_IN_HAND = 16, 4096
"""Making a struct takes time for each key, so a stream whose keys never settle has to earn its tries."""
_PLAIN_KEY = re.compile(r"[\w .:@$-]*", re.ASCII)
_BACKSLASH, _ESCAPED_ASCII = ord("\\"), re.compile(rb"\\u00[2-7]")
_Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]

Types = Mapping[str, frozenset[type]]
"""What each key has held: floats and ints as `float`, lists of them as `list`, and embeddings as `_Vector`."""


class _Vector:
    """A long list of floats. The struct passes it on unread."""


class Tabulated(NamedTuple):
    ids: Sequence[str | None]
    events: Sequence[Event]


class _Shape:
    """Structs that hold only events within the limits."""

    def __init__(self, types: Types, options: EventOptions) -> None:
        self.types = types
        places = {key: position for position, key in enumerate(types)}
        self.positions = {key: position for key, position in places.items() if _Vector not in types[key]}
        self.vector_positions = {key: position for key, position in places.items() if _Vector in types[key]}
        self.text_keys = [key for key in self.positions if str in types[key]]
        room = options.max_bytes - sum(CHARACTER_BYTES * len(key) + NUMBER_BYTES + 6 for key in types)
        if room < 0 or len(types) > min(options.max_fields, _MOST_KEYS) or options.max_depth < 2:
            raise ValueError("such events may be past the limits")
        room //= max(sum(not seen <= {float, bool} for seen in types.values()), 1)
        self.most_numbers = min(room // NUMBER_BYTES, options.max_vector_length)
        allowed: dict[type, Any] = {
            float: _Integer | float,
            bool: bool,
            str: Annotated[str, Meta(max_length=room // CHARACTER_BYTES)],
            list: Annotated[list[_Integer | float], Meta(max_length=self.most_numbers)],
        }
        unions = {key: reduce(or_, map(allowed.get, types[key]), type(None)) for key in self.positions}
        names = {f"f{position}": key for key, position in places.items()}

        def struct(vector_type: Any) -> type[msgspec.Struct]:
            fields = [(name, unions.get(key, vector_type), None) for name, key in names.items()]
            return msgspec.defstruct("Flat", fields, rename=names, forbid_unknown_fields=True, gc=False)

        one = self._struct = struct(Any)
        self._batch = msgspec.defstruct("Batch", [("events", GenericAlias(list, one))], array_like=True)
        self.decode = msgspec.json.Decoder(struct(msgspec.Raw) if self.vector_positions else one).decode

    def convert(self, events: Sequence[Any]) -> Any:
        """All in one call, which is quicker. If one does not fit, they come one by one up to that."""
        try:
            return astuple(msgspec.convert((events,), self._batch))[0]
        except msgspec.ValidationError:
            return map(msgspec.convert, events, repeat(self._struct))


class BatchDecoder:
    """May be shared between threads."""

    def __init__(self, decoder: Decoder, options: EventOptions) -> None:
        self._decoder, self._options = decoder, options
        self._shape: _Shape | None = None
        self._keys_in_hand: float = _MOST_KEYS_IN_HAND

    def from_json(self, values: Sequence[Any]) -> Tabulated | None:
        if not all(values) or max(map(len, values), default=0) > self._options.max_bytes:
            return None
        found = self._rows(values, lambda shape: map(shape.decode, values), msgspec.json.decode)
        if not found or any(_may_repeat(key, values) for key in found[0].vector_positions):
            return None
        return self._tabulated(*found, vectors_from_json)

    def from_objects(self, events: Sequence[Any]) -> Tabulated | None:
        options = self._options
        if isinstance(events, EventBatch) and events.most_bytes and events.most_bytes <= options.max_bytes:
            return self._identified(events) if len(events.positions) <= options.max_fields else None
        found = self._rows(events, lambda shape: shape.convert(events), lambda x: x)
        flat = self._tabulated(*found, vectors_from_lists) if found else None
        if found and flat and all(_is_plain_text(column(flat.events, key)) for key in found[0].text_keys):
            return flat
        return None

    def _rows(
        self, items: Sequence[Any], parse: Callable[[_Shape], Any], as_event: Callable[[Any], Event]
    ) -> tuple[_Shape, list[tuple[Any, ...]]] | None:
        shape = self._shape
        self._keys_in_hand = min(self._keys_in_hand + len(items) / _EVENTS_PER_KEY, _MOST_KEYS_IN_HAND)
        for _ in range(_WIDENINGS_PER_BATCH if items else 0):
            rows: list[tuple[Any, ...]] = []
            with suppress(ValueError, RecursionError):
                if shape:
                    rows.extend(map(astuple, parse(shape)))
                    return shape, rows
            if self._keys_in_hand <= 0:
                return None
            try:
                # What `extend` had taken stays in the list, so the next item is the one that did not fit.
                types = _widened(shape.types if shape else {}, as_event(items[len(rows)]))
                self._keys_in_hand -= len(types)
                shape = self._shape = _Shape(types, self._options)
            except ValueError, RecursionError:
                return None
        return None

    def _tabulated(
        self, shape: _Shape, rows: list[tuple[Any, ...]], read_vectors: Callable[[Sequence[Any]], Floats | None]
    ) -> Tabulated | None:
        vectors = {}
        for key, position in shape.vector_positions.items():
            matrix = read_vectors([row[position] for row in rows])
            if matrix is None or matrix.shape[1] > shape.most_numbers:
                self._shape = None
                return None
            vectors[key] = matrix
        return self._identified(EventBatch(shape.positions, rows, vectors=vectors))

    def _identified(self, table: EventBatch) -> Tabulated | None:
        try:
            return Tabulated(self._decoder.identifiers(table), table)
        except BadMessageError:
            return None


def _widened(types: Types, event: Event) -> Types:
    """Raises ValueError unless this event is flat and brings something new."""
    if type(event) is not dict:
        raise ValueError("not an object")
    # Sparse events would make rows that are mostly empty, so keys that are long gone give way.
    wider = dict(types) if len(types) <= 2 * len(event) + 8 else {}
    for key, value in event.items():
        kind = float if type(value) is int else type(value)
        if type(key) is not str or (value is not None and kind not in (float, bool, str, list)):
            raise ValueError("not flat")
        if kind is list and len(value) >= SHORTEST_VECTOR and type(value[0]) is float and _PLAIN_KEY.fullmatch(key):
            kind = _Vector
        wider[key] = wider.get(key, frozenset()) | (set() if value is None else {kind})
    if wider == types:
        raise ValueError("its keys are not what is wrong")
    return wider


def _may_repeat(key: str, values: Sequence[bytes]) -> bool:
    """Of a key that comes twice the struct keeps the last value, and would leave an earlier embedding unchecked."""
    quoted = b'"%s"' % key.encode()
    return any(value.count(quoted) > 1 or (_BACKSLASH in value and _ESCAPED_ASCII.search(value)) for value in values)


def _is_plain_text(values: Sequence[Any]) -> bool:
    """`convert` lets through subclasses of str, such as enums, and strings that are not Unicode."""
    texts = [value for value in values if isinstance(value, str)]
    try:
        "".join(texts).encode()
    except UnicodeError:
        return False
    return set(map(type, texts)) <= {str}
