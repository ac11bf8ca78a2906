"""The ways in which a field of an event becomes columns. These objects are also an encoding's stored form."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.encoding.boilerplate import Passage, misses_much, without
from labelsieve.streams.encoding.hashing import CODE_COLUMNS, TEXT_COLUMNS, hash_tags, hash_texts
from labelsieve.streams.encoding.scaling import Scale, Standardiser
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.encoding.times import as_seconds
from labelsieve.streams.values import Floats, as_matrix, as_tags, as_text, as_token

FieldPath = tuple[str, ...]
"""The keys that lead to a field."""
Block = NDArray[np.float32]

VALUES_AT_ONCE = 32_768
"""Larger temporaries leave the processor's cache and cost page faults."""
_CYCLE_AMPLITUDE = 0.7
_LONGEST_EMBEDDING = 4.0
"""In units of the usual length."""


class Field(msgspec.Struct, frozen=True, kw_only=True, tag=str.lower, tag_field="kind", dict=True):
    path: Annotated[FieldPath, msgspec.Meta(min_length=1)]
    why: str
    """The evidence for this reading, in words. It quotes no value."""
    certain: bool = True
    """False near a threshold of inference, where another sample could decide otherwise."""
    common: bool = True
    """Whether enough events have the field for it to be worth a new encoding."""

    column_kind: ClassVar[str] = "number"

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

    def encode(self, values: Sequence[Any], out: Block) -> None:
        """Write a row of `out`, which holds zeros, for each value. A value of another kind leaves its zeros."""
        raise NotImplementedError

    def outdated_by(self, newer: Self) -> bool:
        if self.width != newer.width:
            return newer.certain
        return any(map(Scale.far_from, self.column_scales, newer.column_scales))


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
    def _columns(self) -> dict[str, int]:
        return {value: column for column, value in enumerate(self.values)}

    def encode(self, values: Sequence[Any], out: Block) -> None:
        known = self._columns
        columns = np.array([known.get(value, -1) if type(value) is str else -1 for value in values], np.int64)
        found = columns >= 0
        out[found.nonzero()[0], columns[found]] = 1
        for row in (~found).nonzero()[0].tolist():
            value = values[row]
            for tag in as_tags(value) if type(value) is list else [as_token(value)]:
                if tag in known:
                    out[row, known[tag]] = 1

    def outdated_by(self, newer: Self) -> bool:
        return not self._columns.keys() >= set(newer.values[: newer.weighty])


class HashedCategory(Field, frozen=True, kw_only=True, tag="hashed category"):
    column_kind: ClassVar[str] = "text"

    @property
    def width(self) -> int:
        return CODE_COLUMNS

    def encode(self, values: Sequence[Any], out: Block) -> None:
        hash_tags([as_tags(value) for value in values], out)


class Timestamp(Field, frozen=True, kw_only=True):
    """Its place in the day and the week, and the time itself unless that only rises with the stream."""

    periods: list[Annotated[int, msgspec.Meta(gt=0)]]
    """In seconds."""
    level: Scale | None
    pattern: str | None

    @property
    def width(self) -> int:
        return 2 * len(self.periods) + (self.level is not None)

    def encode(self, values: Sequence[Any], out: Block) -> None:
        seconds = np.array([as_seconds(value, self.pattern) for value in values])[:, None]
        angles = seconds % self.periods / self.periods * (2 * math.pi)
        out[:, : 2 * len(self.periods)] = _CYCLE_AMPLITUDE * np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
        if self.level is not None:
            out[:, -1:] = Standardiser([self.level])(seconds)

    def outdated_by(self, newer: Self) -> bool:
        if self.level is not None and (newer.certain if newer.level is None else self.level.far_from(newer.level)):
            return True
        return self.pattern != newer.pattern or not set(self.periods) >= set(newer.periods)


class Text(Field, frozen=True, kw_only=True):
    length: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    """Of each row."""
    passages: tuple[Passage, ...] = ()
    numbers: bool = False
    """Format 1 has neither."""
    column_kind: ClassVar[str] = "text"

    @property
    def width(self) -> int:
        return TEXT_COLUMNS

    def encode(self, values: Sequence[Any], out: Block) -> None:
        hash_texts(without(self.passages, [as_text(value) for value in values], stand_ins=True), out, self.numbers)
        out *= self.length

    def outdated_by(self, newer: Self) -> bool:
        return misses_much(self.passages, newer.passages)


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
            out[start : start + step] = self._standardise(self._read(values[start : start + step]))

    def _read(self, values: Sequence[Any]) -> Floats:
        return as_matrix(values, self.width)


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
    column_kind: ClassVar[str] = "text"

    def _read(self, values: Sequence[Any]) -> Floats:
        return sentence_model(self.model).embed(
            without(self.passages, [as_text(value) for value in values], stand_ins=False)
        )


AnyField = Ignored | Number | Presence | Category | HashedCategory | Timestamp | Text | Numbers | Embedding | Sentence
