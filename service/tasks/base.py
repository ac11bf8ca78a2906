"""What a task decides, and the predictions that every task gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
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
    proposal: Callable[[], Floats]
    """Gives each event's relative chance of being a quiz, which only a scorer wants."""
    ratio_bound: Floats
    outputs: Floats
    """The probability of each class, or the mean of each number."""
    inputs: Matrix
    """The events as they were encoded."""
    chosen: Ints
    """The predicted class's column in `outputs`. -1 for a null prediction, and for a number."""
    autos: Sequence[bool | None]
    leading: Sequence[dict[Any, float] | None]

    def messages(self, ids: Iterable[str], version: int) -> Iterator[Prediction]:
        columns = self.values, self.confidences, repeat(version), self.lows, self.highs, self.autos, self.leading
        return map(Prediction, ids, *columns, strict=False)

    def take(self, rows: Ints) -> Predictions:
        def part(column: Any) -> Any:
            if callable(column):
                return lambda: column()[rows]
            return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows.tolist()]

        return Predictions._make(map(part, self))

    def then(self, later: Predictions) -> Predictions:
        def both(first: Any, second: Any) -> Any:
            if callable(first):
                return partial(np.asarray, np.concatenate([first(), second()]))
            return np.concatenate([first, second]) if isinstance(first, np.ndarray) else [*first, *second]

        return Predictions._make(map(both, self, later, strict=True))

    @property
    def quiz_mass(self) -> Floats:
        return self.proposal()

    def chance_of(self, columns: Ints) -> Floats:
        """0 for a column that `outputs` lacks, and for a null prediction."""
        known, chances = (columns >= 0) & (columns < self.outputs.shape[1]) & (self.chosen >= 0), np.zeros(len(columns))
        chances[known] = self.outputs[known, columns[known]]
        return chances

    def rivals(self, costs: Sequence[float] = ()) -> tuple[Ints, Floats]:
        """The class that came second, or -1, and its chance."""
        if self.outputs.shape[1] < 2:
            return np.full(len(self.chosen), -1), np.zeros(len(self.chosen))
        others, rows = np.multiply(self.outputs, costs or 1.0, order="C"), np.arange(len(self.chosen))
        others[rows, self.chosen] = -1
        rivals = others.argmax(axis=1)
        chances, null = self.outputs[rows, rivals], self.chosen < 0
        rivals[null], chances[null] = -1, 0.0
        return rivals, chances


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
    def predictions(self, scores: Any, classes: Sequence[str], x: Matrix, costs: Sequence[float]) -> Predictions:
        """From what the task's predictor makes of `x`. `costs` is empty, or has one for each class."""

    @abstractmethod
    def is_mistake(self, prediction: Value | None, label: Value | None, expected_loss: float) -> bool: ...

    def blank(self, count: int) -> Predictions:
        """What is served before any label."""
        nothing, zeros, none = [None] * count, np.zeros(count), np.zeros((count, 0))
        loss, mass = zeros + self.null_loss, partial(quiz_proposal, zeros)
        x, chosen = none.astype(np.float32), np.full(count, -1)
        return Predictions(nothing, nothing, nothing, nothing, loss, mass, zeros, none, x, chosen, nothing, nothing)

    def without(self, served: Predictions, rows: Sequence[int]) -> Predictions:
        """With null for these rows. It overwrites the arrays."""
        if not rows:
            return served
        columns: list[list[Any]] = [list(column) for column in served[:4]]
        for column, row in product(columns, rows):
            column[row] = None
        loss = served.expected_loss.copy()
        loss[rows], served.outputs[rows], served.chosen[rows] = self.null_loss, np.nan, -1
        return Predictions._make([*columns, loss, *served[5:]])
