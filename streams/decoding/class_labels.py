"""Gives each class one spelling, however labellers write it."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable

from labelsieve.logs import Log
from labelsieve.streams.decoding.decoder import Label, unlisted
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.options import LabelOptions

MAX_CLASS_LENGTH = 256
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)\.0+")

log = Log(__name__)


class ClassNames:
    """The classes so far. A class keeps its declared spelling, or else the first one seen."""

    def __init__(self, options: LabelOptions, known: Iterable[str] = ()) -> None:
        self._options = options
        self._names = dict.fromkeys(
            map(spelling, options.classes) if options.classes else [*class_texts(options), *known]
        )
        self._by_key: dict[str, list[str]] = {}
        for name in self._names:
            self._by_key.setdefault(class_key(name), []).append(name)
        self._merge_logged: set[str] = set()

    def resolve(self, label: Label) -> str:
        """The class that `label` names, which is added if it is new and allowed."""
        name = spelling(label)
        if name not in self._names:
            name = self._merged(name) or name
        if self._options.classes and name not in self._names:
            raise BadMessageError("undeclared_class", f"{name!r} is not in labels.classes")
        if name not in self._names:
            if len(self._names) >= self._options.max_classes:
                raise BadMessageError(
                    "too_many_classes", f"{name!r} would pass labels.max_classes ({len(self._names)})"
                )
            self._names[name] = None
            self._by_key[class_key(name)] = [name]
        return name

    def _merged(self, name: str) -> str | None:
        matches = self._by_key.get(class_key(name))
        if not matches:
            return None
        if len(matches) > 1:
            raise BadMessageError("undeclared_class", f"{name!r} could be any of the classes {matches}")
        if matches[0] not in self._merge_logged:
            self._merge_logged.add(matches[0])
            log.info("merged another spelling into a class", spelling=name, into=matches[0])
        return matches[0]


def class_texts(options: LabelOptions) -> dict[str, str]:
    """The classes that the settings name, each with its name and description. Raises BadMessageError for a bad one."""
    texts = {name: name for name in map(spelling, options.classes)}
    if options.descriptions:
        names = ClassNames(options.model_copy(update={"descriptions": {}}))
        texts |= {names.resolve(name): f"{name}: {text}" for name, text in options.descriptions.items()}
    return texts


def class_keys(options: LabelOptions) -> Callable[[object], str]:
    """A function that is equal for all spellings of a class, and empty for what names none."""
    declared = set(map(spelling, options.classes))
    case_matters = len(set(map(class_key, declared))) < len(declared)

    def key(label: object) -> str:
        try:
            return spelling(label) if case_matters else class_key(spelling(label))
        except BadMessageError:
            return ""

    return key


def spelling(label: object) -> str:
    """A label as text, so that 1, 1.0 and "1" are written alike, as are true and "true"."""
    label = unlisted(label)
    if isinstance(label, dict | list):
        raise BadMessageError("bad_label", "a class is a string, a number, true or false")
    if isinstance(label, bool):
        return "true" if label else "false"
    if isinstance(label, float) and not math.isfinite(label):
        raise BadMessageError("bad_label", "the label is not a finite number")
    name = " ".join(str(label).split())
    if not name:
        raise BadMessageError("bad_label", "the label is blank; send null to skip or retract")
    if len(name) > MAX_CLASS_LENGTH:
        raise BadMessageError("bad_label", f"the label is longer than {MAX_CLASS_LENGTH} characters")
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name


def class_key(name: str) -> str:
    """The same for all spellings that merge into one class."""
    return unicodedata.normalize("NFKC", name).casefold()
