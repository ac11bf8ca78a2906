"""The classes that were renamed or retired. They hold for later answers too, whatever the settings declare."""

from collections.abc import Callable
from typing import Any

import msgspec

from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.class_labels import class_keys, class_texts, spelling
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.options import LabelOptions
from labelsieve.streams.orders import Rename, Retire


class ClassBooks(msgspec.Struct):
    renamed: dict[str, str] = {}
    """The present name, by the key of an earlier one."""
    retired: list[str] = []
    """Keys."""
    declared: list[str] | None = None
    """The `labels.classes` that the votes were last checked against."""


class ClassChanges:
    def __init__(self, options: LabelOptions, books: ClassBooks | None = None) -> None:
        self._given, self.books = options, books or ClassBooks()
        self.key: Callable[[object], str] = class_keys(options)
        self._follow()

    def current[Name](self, name: Name) -> Name | str:
        """What is no class comes back as it is."""
        return self.books.renamed.get(self.key(name), name) if self.books.renamed and name is not None else name

    def is_retired(self, name: object) -> bool:
        """By an order, or because it is no longer declared."""
        return self.was_retired(name) or (bool(self._declared) and self.key(name) not in self._declared)

    def was_retired(self, name: object) -> bool:
        return bool(self.books.retired) and self.key(name) in self.books.retired

    @property
    def named(self) -> list[str]:
        """The classes that the settings name, as they are called now."""
        return list(class_texts(self.options))

    def applied_to(self, settings: Settings) -> Settings:
        costs = {self.current(name): cost for name, cost in settings.decisions.costs.items()}
        decisions = settings.decisions.model_copy(update={"costs": costs})
        return settings.model_copy(update={"labels": self.options, "decisions": decisions})

    def reading[Read](self, read: Callable[[Any], Read]) -> Callable[[object], Read]:
        """A reader of labels that knows the changes too."""

        def read_now(label: object) -> Read:
            if self.was_retired(label := self.current(label)):
                raise BadMessageError("retired_class", f"the class {label!r} is retired")
            return read(label)

        return read_now

    def apply(self, order: Rename | Retire) -> None:
        """Raises BadMessageError, and changes nothing, if the order cannot be carried out."""
        books = self.books
        if isinstance(order, Rename):
            old, new = self.key(spelling(order.old)), spelling(order.new)
            if self.key(new) != old and self.was_retired(new):
                raise BadMessageError("bad_change", f"the class {new!r} is retired; undo that first")
            followed = {key: new if self.key(name) == old else name for key, name in books.renamed.items()}
            followed.pop(self.key(new), None)
            books.renamed, books.retired = followed | {old: new}, [key for key in books.retired if key != old]
        else:
            key = self.key(self.current(spelling(order.name)))
            if self._declared == {key} and not order.undo:
                raise BadMessageError("bad_change", "it is the last class in labels.classes; declare others first")
            books.retired = [each for each in books.retired if each != key] + ([] if order.undo else [key])
        self._follow()

    def _follow(self) -> None:
        given = self._given
        names = {self.key(name): name for name in map(self.current, given.classes) if not self.was_retired(name)}
        described = ((self.current(name), text) for name, text in given.descriptions.items())
        descriptions = {name: text for name, text in described if not self.was_retired(name)}
        self.options = given.model_copy(update={"classes": tuple(names.values()), "descriptions": descriptions})
        """The [labels] table, as it would be written now."""
        self._declared = set(names)
