"""What a task decides, and the predictions that every task gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product, repeat
from typing import Any, NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats, Ints, Matrix
from labelsieve.learners.risk.quiz_estimators import quiz_proposal
from labelsieve.ops.status import Measure
from labelsieve.service.settings import Settings
from labelsieve.streams.messages import Prediction, Value


class Predictions(NamedTuple):
    """Each field has a row per event."""

    values: Sequence[Value | None]
    confidences: Sequence[float | None]
    """The chance that the class is right, or that the interval holds the label."""
    lows: Sequence[Value | None]
    highs: Sequence[Value | None]
    expected_loss: Floats
    """The chance of a mistake, or the expected squared error."""
    quiz_mass: Floats
    ratio_bound: Floats
    outputs: Floats
    """The probability of each class, or the mean of each number."""
    inputs: Matrix
    """The events as they were encoded."""

    def messages(self, ids: Iterable[str], version: int) -> Iterator[Prediction]:
        return map(Prediction, ids, self.values, self.confidences, repeat(version), self.lows, self.highs)


class Task(ABC):
    has_classes: bool
    measure: Measure
    null_loss: float
    """What a null prediction costs."""
    looseness: int
    """Scorers pass on this many times more candidates where their cheap bound says less about a label's worth."""

    @abstractmethod
    def label_reader(self, settings: Settings, known: Sequence[Value] = ()) -> Callable[[Any], Value]:
        """It gives each label its stored form, and raises BadMessageError for one that does not fit those `known`."""

    @abstractmethod
    def encode(self, labels: Sequence[Value | None], classes: list[str]) -> Ints | Floats:
        """The labels as a sampler takes them. A new class is appended to `classes`."""

    @abstractmethod
    def predictions(self, scores: Any, classes: Sequence[str], x: Matrix) -> Predictions:
        """From what the task's predictor makes of `x`."""

    @abstractmethod
    def is_mistake(self, prediction: Value | None, label: Value | None, expected_loss: float) -> bool: ...

    def blank(self, count: int) -> Predictions:
        """What is served before any label."""
        nothing, zeros, none = [None] * count, np.zeros(count), np.zeros((count, 0))
        loss, mass = zeros + self.null_loss, quiz_proposal(zeros)
        return Predictions(nothing, nothing, nothing, nothing, loss, mass, zeros, none, none.astype(np.float32))

    def without(self, served: Predictions, rows: Sequence[int]) -> Predictions:
        """With null for these rows. It overwrites the arrays."""
        if not rows:
            return served
        columns: list[list[Any]] = [list(column) for column in served[:4]]
        for column, row in product(columns, rows):
            column[row] = None
        served.expected_loss[rows], served.outputs[rows] = self.null_loss, np.nan
        return Predictions._make([*columns, *served[4:]])
