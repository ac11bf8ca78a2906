"""The ways in which a field of an event becomes columns. These objects are also an encoding's stored form."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.decoding.objects import FieldPath
from labelsieve.streams.encoding.boilerplate import Passage, misses_much, without
from labelsieve.streams.encoding.excerpts import excerpt
from labelsieve.streams.encoding.hashing import CODE_COLUMNS, TEXT_COLUMNS, hash_codes, hash_tags, hash_texts
from labelsieve.streams.encoding.meaning import Meaning
from labelsieve.streams.encoding.quantities import as_decimal, as_quantity, unit_of
from labelsieve.streams.encoding.scaling import Scale, Standardiser
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.encoding.times import DAY_FIRST, MONTH_FIRST, as_seconds
from labelsieve.streams.values import MAX_TAGS, Floats, as_matrix, as_tags, as_text, as_token

Block = NDArray[np.float32]

VALUES_AT_ONCE = 32_768
"""Larger temporaries leave the processor's cache and cost page faults."""
_CYCLE_AMPLITUDE = 0.7
_LONGEST_EMBEDDING = 4.0
"""In units of the usual length."""
_START_LENGTH = 2000
"""The characters that formats 1 and 2 read of a text."""


class Field(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower, tag_field="kind", dict=True):
    path: Annotated[FieldPath, msgspec.Meta(min_length=1)]
    why: str
    """The evidence for this reading, in words. It quotes no value."""
    certain: bool = True
    """False near a threshold of inference, where another sample could decide otherwise."""
    common: bool = True
    """Whether enough events have the field for it to be worth a new encoding."""
    by_trial: bool = False
    """Whether it is there because the labels depend on it. If it is ignored: whether they still may."""

    column_kind: ClassVar[str] = "number"

    @property
    def identity(self) -> Hashable:
        """The same for this reading of this field in any encoding."""
        return self.path, type(self)

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def width(self) -> int:
        return 1

    @property
    def column_scales(self) -> Sequence[Scale]:
        """Empty where the columns are not standardised."""
        return ()

    @property
    def first_of_meaning(self) -> int:
        """Columns from here on count as a field of their own, so that labels can weigh meaning against spelling."""
        return self.width

    def encode(self, values: Sequence[Any], out: Block) -> None:
        """Write a row of `out`, which holds zeros, for each value. A value of another kind leaves its zeros."""
        raise NotImplementedError

    def outdated_by(self, newer: Self) -> bool:
        if self.width != newer.width:
            return newer.certain
        return any(map(Scale.far_from, self.column_scales, newer.column_scales, strict=False))


class Ignored(Field, frozen=True, kw_only=True):
    @property
    def width(self) -> int:
        return 0


class Number(Field, frozen=True, kw_only=True):
    """A NumberReader reads all numbers of an object in one step, so this and Presence have no `encode`."""

    scale: Scale

    @property
    def column_scales(self) -> Sequence[Scale]:
        return [self.scale]


class Presence(Field, frozen=True, kw_only=True):
    """Tells a missing number from an average one. The rarer of the two states is the 1."""

    marks_missing: bool
    column_kind: ClassVar[str] = "indicator"


class Category(Field, frozen=True, kw_only=True):
    """A column for each value, or for each tag of a list."""

    values: list[str]
    weighty: int
    """How many of the leading values are frequent enough to be worth a new encoding."""
    column_kind: ClassVar[str] = "indicator"

    @property
    def width(self) -> int:
        return len(self.values)

    @cached_property
    def _columns(self) -> dict[str | bool, int]:
        columns: dict[str | bool, int] = {value: column for column, value in enumerate(self.values)}
        return columns | {truth: columns[as_token(truth)] for truth in (False, True) if as_token(truth) in columns}

    def encode(self, values: Sequence[Any], out: Block) -> None:
        known = self._columns
        found = np.array([known.get(value, -1) if type(value) in (str, bool) else -1 for value in values], np.int64)
        out[(found >= 0).nonzero()[0], found[found >= 0]] = 1
        rows, columns = list[int](), list[int]()
        for row in (found < 0).nonzero()[0].tolist():
            value = values[row]
            for item in value[:MAX_TAGS] if type(value) is list else (value,):
                if type(item) is str and item in known:
                    rows.append(row)
                    columns.append(known[item])
                elif item is not None:
                    for tag in as_tags([item]) if type(value) is list else (as_token(item),):
                        if tag in known:
                            rows.append(row)
                            columns.append(known[tag])
        out[rows, columns] = 1

    def outdated_by(self, newer: Self) -> bool:
        return not self._columns.keys() >= set(newer.values[: newer.weighty])


class HashedCategory(Field, frozen=True, kw_only=True, tag="hashed category"):
    column_kind: ClassVar[str] = "text"

    @property
    def width(self) -> int:
        return CODE_COLUMNS

    def encode(self, values: Sequence[Any], out: Block) -> None:
        hash_tags([as_tags(value) for value in values], out)


class Unit(HashedCategory, frozen=True, kw_only=True, tag="unit"):
    """What stands beside a number, such as its currency."""

    def encode(self, values: Sequence[Any], out: Block) -> None:
        super().encode([unit_of(value) for value in values], out)


class Timestamp(Field, frozen=True, kw_only=True):
    """Its place in the day and the week, and the time itself unless that only rises with the stream."""

    periods: list[Annotated[int, msgspec.Meta(gt=0)]]
    """In seconds."""
    level: Scale | None
    pattern: str | None
    """Its start gives the order of day and month."""

    @property
    def identity(self) -> Hashable:
        return self.path, type(self), self.pattern

    @property
    def width(self) -> int:
        return 2 * len(self.periods) + (self.level is not None)

    def seconds(self, value: Any) -> float:
        return as_seconds(value, self.pattern)

    def encode(self, values: Sequence[Any], out: Block) -> None:
        seconds = np.array(list(map(self.seconds, values)))[:, None]
        angles = seconds % self.periods / self.periods * (2 * math.pi)
        out[:, : 2 * len(self.periods)] = _CYCLE_AMPLITUDE * np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
        if self.level is not None:
            out[:, -1:] = Standardiser([self.level])(seconds)

    def outdated_by(self, newer: Self) -> bool:
        if self.level is not None and (newer.certain if newer.level is None else self.level.far_from(newer.level)):
            return True
        return not set(self.periods) >= set(newer.periods)


class TimeOfDay(Timestamp, frozen=True, kw_only=True, tag="time of day"):
    """Of dates whose order of day and month is unknown."""

    def seconds(self, value: Any) -> float:
        day_first = as_seconds(value, DAY_FIRST)
        return as_seconds(value, MONTH_FIRST) if math.isnan(day_first) else day_first


class Text(Field, frozen=True, kw_only=True):
    length: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    """Of each row."""
    passages: tuple[Passage, ...] = ()
    numbers: bool = False
    """Format 1 has neither."""
    whole: bool = False
    """Whether more than the start of a long text counts. Formats 1 and 2 have neither this nor `meaning`."""
    meaning: Meaning | None = None
    """Its columns follow the hashes."""
    column_kind: ClassVar[str] = "text"

    @property
    def width(self) -> int:
        return TEXT_COLUMNS + (len(self.meaning.centre) if self.meaning else 0)

    @property
    def column_scales(self) -> Sequence[Scale]:
        centres = [0.0] * TEXT_COLUMNS + self.meaning.centre if self.meaning else []
        return [Scale(centre, 1.0, 1.0, 1.0) for centre in centres]

    @property
    def first_of_meaning(self) -> int:
        return TEXT_COLUMNS

    def encode(self, values: Sequence[Any], out: Block) -> None:
        present = [row for row, value in enumerate(values) if value is not None]
        if len(present) < len(values):
            rows = np.zeros((len(present), self.width), np.float32)
            self.encode([values[row] for row in present], rows)
            out[present] = rows
            return
        hashes = out[:, :TEXT_COLUMNS]
        hash_texts(texts_to_read(values, self.passages, self.whole, stand_ins=True), hashes, self.numbers)
        if self.meaning:
            lengths = self.meaning.encode(texts_to_read(values, self.passages), out[:, TEXT_COLUMNS:])
            hashes *= np.sqrt(1 - lengths * lengths)[:, None]
        if self.length != 1:
            out *= self.length

    def outdated_by(self, newer: Self) -> bool:
        if newer.whole > self.whole or misses_much(self.passages, newer.passages):
            return True
        # Word vectors are never worth dropping: a text in another language has none in any case.
        if newer.meaning is None:
            return False
        return self.meaning.outdated_by(newer.meaning) if self.meaning else newer.meaning.certain


class Digits(Field, frozen=True, kw_only=True):
    """The words that hold a digit, as they are spelled. To `Text` all long numbers look alike."""

    column_kind: ClassVar[str] = "text"

    @property
    def width(self) -> int:
        return TEXT_COLUMNS

    def encode(self, values: Sequence[Any], out: Block) -> None:
        hash_codes(texts_to_read(values), out)


class Numbers(Field, frozen=True, kw_only=True):
    """An array whose positions are numbers in their own right, each with its own scale."""

    scales: Annotated[list[Scale], msgspec.Meta(min_length=1)]

    @property
    def width(self) -> int:
        return len(self.scales)

    @property
    def column_scales(self) -> Sequence[Scale]:
        return self.scales

    @cached_property
    def _standardise(self) -> Standardiser:
        return Standardiser(self.scales)

    def encode(self, values: Sequence[Any], out: Block) -> None:
        step = VALUES_AT_ONCE // self.width + 1
        for start in range(0, len(values), step):
            out[start : start + step] = self._standardise(self.read(values[start : start + step]))

    def read(self, values: Sequence[Any]) -> Floats:
        return as_matrix(values, self.width)


class Quantity(Numbers, frozen=True, kw_only=True):
    """A number that is written with a unit, or within a text."""

    place: int = 0

    @property
    def kind(self) -> str:
        return "number"

    @property
    def identity(self) -> Hashable:
        return self.path, Quantity, self.place

    def read(self, values: Sequence[Any]) -> Floats:
        return np.array([as_quantity(value, self.place) for value in values]).reshape(-1, 1)


class Decimal(Numbers, frozen=True, kw_only=True):
    """As Kafka Connect packs it."""

    digits: int = 0

    @property
    def kind(self) -> str:
        return "number"

    def read(self, values: Sequence[Any]) -> Floats:
        return np.array([as_decimal(value, self.digits) for value in values]).reshape(-1, 1)


class Summary(Numbers, frozen=True, kw_only=True):
    """Any count of numbers: their sum, mean, least, greatest and count."""

    def read(self, values: Sequence[Any]) -> Floats:
        rows = []
        for value in values:
            items = value if type(value) is list else [value]
            if numbers := [n for each in items if (n := each if type(each) is float else as_quantity(each)) == n]:
                rows.append((total := sum(numbers), total / len(numbers), min(numbers), max(numbers), len(numbers)))
            else:
                rows.append((0.0, math.nan, math.nan, math.nan, 0))
        return np.array(rows).reshape(-1, 5)


class Embedding(Numbers, frozen=True, kw_only=True):
    """An array whose geometry is kept: centred, then divided by one scale for all positions."""

    directional: bool
    """The vectors come with one length. Centring would make that of common ones shorter, so it is restored."""
    column_kind: ClassVar[str] = "vector"

    def encode(self, values: Sequence[Any], out: Block) -> None:
        super().encode(values, out)
        lengths = np.sqrt(np.einsum("ij,ij->i", out, out))[:, None]
        divisors = np.maximum(lengths, 1e-3) if self.directional else np.maximum(lengths / _LONGEST_EMBEDDING, 1)
        out /= divisors


class Sentence(Embedding, frozen=True, kw_only=True):
    model: str
    passages: tuple[Passage, ...] = ()
    whole: bool = False
    column_kind: ClassVar[str] = "text"

    @property
    def first_of_meaning(self) -> int:
        """Models that were stored in formats 1 and 2 count these columns as one field with the hashes."""
        return 0 if self.whole else self.width

    def read(self, values: Sequence[Any]) -> Floats:
        return sentence_model(self.model).embed(texts_to_read(values, self.passages, self.whole), self.whole)


_Plain = Number | Presence | Category | HashedCategory | Unit | Timestamp | TimeOfDay | Quantity | Decimal | Summary
AnyField = Ignored | _Plain | Text | Digits | Numbers | Embedding | Sentence


def texts_to_read(
    values: Sequence[Any], passages: Sequence[Passage] = (), whole: bool = True, stand_ins: bool = False
) -> list[str]:
    """Each value as a text of bounded length, without the passages."""
    texts = [as_text(value) for value in values]
    if whole:
        return without(passages, [excerpt(text) for text in texts], stand_ins)
    return [text[:_START_LENGTH] for text in without(passages, texts, stand_ins)]
