"""Reads the labels that a program hands over, and gives classes back in the types in which they came."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from labelsieve.service.api.frames import is_frame
from labelsieve.service.api.json_forms import is_missing, plain
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.decoding.class_labels import spelling
from labelsieve.streams.decoding.decoder import unlisted
from labelsieve.streams.errors import BadMessageError, UserError

Class = str | bool | int | float


class ById(Protocol):
    """A dict or a pandas Series."""

    def items(self) -> Iterable[tuple[Any, Any]]: ...


def listed_labels(labels: Any) -> list[Any]:
    """From any iterable, or a frame with a column for each output. A missing label is None."""
    if isinstance(labels, str | Mapping) or not isinstance(labels, Iterable):
        raise UserError(f"give the labels as a list, a Series or an array, and not as a {type(labels).__name__}")
    if is_frame(labels):
        table: Any = labels
        rows = table.rows() if hasattr(table, "rows") else getattr(table, "values", table).tolist()
        labels = [row[0] if len(row) == 1 else None if all(map(is_missing, row)) else row for row in rows]
    return [None if is_missing(label) else label for label in labels]


def labels_by_id(labels: Any) -> Iterable[tuple[Any, Any]]:
    """A Series cannot tell None from a gap, so its missing labels are left out and retract nothing."""
    if isinstance(labels, Mapping):
        return labels.items()
    if not hasattr(labels, "iloc"):
        raise UserError("give the labels by id: as dict(zip(ids, labels)), or as a pandas Series indexed by id")
    return [pair for pair in zip(labels.index, listed_labels(labels), strict=True) if pair[1] is not None]


def as_class(label: object) -> Class:
    """As a value of Python's own. Raises UserError for what can name no class."""
    try:
        value = plain(label)
        if value is None:
            raise BadMessageError("bad_label", f"a class is a string, a number, true or false, and not {label!r}")
        spelling(value)
    except BadMessageError as error:
        raise UserError(error.detail) from None
    found: Class = unlisted(value)
    return found


class ClassTypes:
    """The learner knows a class by its spelling. This keeps the value that was first given for each."""

    def __init__(self, given: Iterable[Class] = ()) -> None:
        self._by_name: dict[str, Class] = {}
        self._all_as_spelled = True
        self.add(given)

    @classmethod
    def from_json(cls, text: bytes) -> ClassTypes:
        return cls(msgspec.json.decode(text, type=list[Class]))

    def to_json(self) -> bytes:
        return msgspec.json.encode(list(self._by_name.values()))

    def add(self, given: Iterable[Class]) -> None:
        for _, value in dict.fromkeys((type(each), each) for each in given):
            if (name := spelling(value)) not in self._by_name:
                # True and 1 are two classes, but would be one key of a dict.
                self._by_name[name] = name if value in self._by_name.values() else value
                self._all_as_spelled &= value == name

    def rename(self, old: Class, new: Class) -> None:
        self._by_name.pop(spelling(old), None)
        self.add([new])

    def of(self, name: Any) -> Any:
        """A class that was never given, as in an older file, takes the type that all the others share."""
        if self._all_as_spelled or name is None:
            return name
        if name in self._by_name:
            return self._by_name[name]
        if len(types := set(map(type, self._by_name.values()))) == 1:
            with suppress(msgspec.DecodeError):
                value: Class = msgspec.json.decode(name, type=types.pop())
                if spelling(value) == name:
                    return value
        return name

    def applied_to(self, served: Predictions) -> Predictions:
        if self._all_as_spelled:
            return served
        typed = {name: self.of(name) for name in set(served.values)}
        leading = served.leading
        if any(leading):
            leading = [each and {self.of(name): chance for name, chance in each.items()} for each in leading]
        return served._replace(values=list(map(typed.__getitem__, served.values)), leading=leading)
