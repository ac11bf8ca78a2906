"""Lets the labels decide on the readings that may mean nothing. Until they do, such a reading has no columns."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from labelsieve.streams.encoding.dependence import (
    FEWEST_ROWS,
    NO_EVIDENCE,
    Distances,
    evidence,
    evidence_of_disorder,
    sums_by_group,
)
from labelsieve.streams.encoding.fields import AnyField, Category, HashedCategory, Text
from labelsieve.streams.encoding.observed import FEWEST_EVENTS, Observed
from labelsieve.streams.messages import Value
from labelsieve.streams.values import as_numbers, as_tags

MOST_TRIALS = 96
_FEWEST_LABELS, _MOST_LABELS = 10, 800
_GROUPED, _MOST_GROUPED = 0.3, 2
_CHANCE, _CHANCE_IF_LEADING = 0.005, 0.05
"""That any useless reading is taken up at one look; and if it says more than all presumed ones together."""
_TO_STAY = 1.3
"""The evidence that a reading needs once it is in use."""

Rows = NDArray[np.floating]


class Trial(NamedTuple):
    name: str
    """As in "read as a number"."""
    observed: Observed
    probe: AnyField
    """The reading, or a form of it that is quick to make."""
    complete: Callable[[], AnyField] | None = None
    asks: Literal["anything", "across values", "beyond order", "in the stream"] = "anything"
    """What the labels must show. Beside a category: that similar values have similar labels. Beside a number: that
    the value matters and its size does not. If it rises with the stream: without imports, which are often sorted."""


@dataclass(frozen=True)
class Jury:
    """The labels of the labelled events, in their order."""

    labels: Sequence[Value | None] = ()
    imported: Collection[int] = ()
    """The rows that nobody requested."""
    in_use: Sequence[AnyField] = ()
    """The readings that the model has now."""

    def adopted(self, trials: Sequence[Trial], presumed: Callable[[list[int]], Rows]) -> list[AnyField]:
        """`presumed` encodes these labelled events with the readings that need no trial."""
        if not trials:
            return []
        if len(self._rows) < _FEWEST_LABELS and (grouped := _grouped(trials)):
            return [_taken(trial, "its values form groups, so it is used until labels can judge") for trial in grouped]
        if not self._rows:
            return []
        in_use = {_name_of(field) for field in self.in_use if field.width}
        scores = [self._evidence(trial) for trial in trials]
        to_enter = _needed(_CHANCE, trials)
        needed = [_TO_STAY if _name_of(trial.probe) in in_use else to_enter for trial in trials]
        chosen = {row for row, score in enumerate(scores) if score > needed[row]}
        if not chosen:
            chosen = self._better_than_nothing(trials, scores, presumed)
        return [_taken(trials[row], "the labels depend on it") for row in sorted(chosen)]

    def _better_than_nothing(
        self, trials: Sequence[Trial], scores: list[float], presumed: Callable[[list[int]], Rows]
    ) -> set[int]:
        """Where the presumed readings say less, a wrong choice costs little."""
        best = sorted(range(len(trials)), key=lambda row: -scores[row])
        others = presumed(self._rows)
        if len(others) > 1 and not np.ptp(others, axis=0).any():
            possible = (row for row in reversed(best) if scores[row] > NO_EVIDENCE or len(others) < FEWEST_ROWS)
            return set({trials[row].probe.path: row for row in possible}.values())
        leads = scores[best[0]] > max(_needed(_CHANCE_IF_LEADING, trials), self._test(others, self._rows))
        return {best[0]} if leads else set()

    def _evidence(self, trial: Trial) -> float:
        given, left_out = trial.observed.labelled, self.imported if trial.asks == "in the stream" else ()
        rows = _spread([row for row in self._known if given[row] is not None and row not in left_out])
        values = [given[row] for row in rows]
        if not trial.probe.width or len(rows) < FEWEST_ROWS:
            return NO_EVIDENCE
        if trial.asks in ("anything", "in the stream"):
            return self._test(_encoded(trial.probe, values), rows)
        if trial.asks == "beyond order":
            disorder = evidence_of_disorder(np.nan_to_num(as_numbers(values)), self._targets[rows])
            return min(disorder, self._test(_encoded(trial.probe, values), rows)) if disorder > 0 else disorder
        spelled = np.array([" ".join(as_tags(value)) for value in values], object)
        _, first, group = np.unique(spelled, return_index=True, return_inverse=True)
        means = sums_by_group(self._targets[rows], group) / np.bincount(group)[:, None]
        return _test(_encoded(trial.probe, [values[row] for row in first.tolist()]), means)

    def _test(self, x: Rows, rows: list[int]) -> float:
        if rows == self._rows and len(rows) >= FEWEST_ROWS:
            return evidence(Distances(x), self._distances)
        return _test(x, self._targets[rows])

    @cached_property
    def _known(self) -> list[int]:
        return [row for row, label in enumerate(self.labels) if label is not None]

    @cached_property
    def _rows(self) -> list[int]:
        return _spread(self._known)

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self._targets[self._rows])

    @cached_property
    def _targets(self) -> Rows:
        """One-hot classes, or the ranks of numbers."""
        known = [self.labels[row] for row in self._known]
        if isinstance(known[0], str):
            classes = np.unique(np.array(known, object), return_inverse=True)[1]
            columns = np.eye(classes.max() + 1)[classes]
        else:
            numbers = np.array(known, np.float64).reshape(len(known), -1)
            columns = np.column_stack([np.sort(each).searchsorted(each) / len(each) for each in numbers.T])
        targets = np.zeros((len(self.labels), columns.shape[1]))
        targets[self._known] = columns
        return targets


def _grouped(trials: Sequence[Trial]) -> list[Trial]:
    """Texts that share much, as addresses share hosts. The first questions should cover their groups."""
    texts = [each for each in trials if type(each.probe) is Text and each.asks == "anything"]
    rows = ((each, _encoded(each.probe, each.observed.probes)) for each in texts)
    # The skew is near 1 if a few directions hold the differences, and near 0 if all values differ alike.
    return [each for each, x in rows if len(x) >= FEWEST_EVENTS and Distances(x).skew > _GROUPED][:_MOST_GROUPED]


def _taken(trial: Trial, because: str) -> AnyField:
    field = trial.complete() if trial.complete else trial.probe
    return replace(field, why=f"{field.why}; {because}", by_trial=True)


def _needed(chance: float, trials: Sequence[Trial]) -> float:
    return NormalDist().inv_cdf(1 - chance / len(trials))


def _name_of(field: AnyField) -> Hashable:
    """A category is one reading, whether it is hashed or not."""
    return (field.path, Category) if type(field) is HashedCategory else field.identity


def _spread(rows: list[int]) -> list[int]:
    """Old labels count too: a model that knows a field asks where that field says least."""
    return rows if len(rows) <= _MOST_LABELS else [rows[at * len(rows) // _MOST_LABELS] for at in range(_MOST_LABELS)]


def _encoded(field: AnyField, values: Sequence[Any]) -> Rows:
    x = np.zeros((len(values), field.width), np.float32)
    field.encode(values, x)
    return x


def _test(x: Rows, y: Rows) -> float:
    return evidence(Distances(x), Distances(y)) if len(x) >= FEWEST_ROWS else NO_EVIDENCE
