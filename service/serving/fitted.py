"""A fitted model applied to events, for classification and for regression."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import COVERAGE, Columns, Estimator, Floats, Matrix, Predictor
from labelsieve.learners.risk.quiz_estimators import quiz_proposal
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.encoding.encoder import Encoding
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
    """The probability of each class, or the mean of each target."""
    inputs: Matrix
    """The events as they were encoded."""

    @classmethod
    def blank(cls, count: int, regression: bool) -> "Predictions":
        """What is served before any label. A null class counts as a mistake; a null number has no error to count."""
        nothing, zeros = [None] * count, np.zeros(count)
        loss = zeros if regression else np.ones(count)
        return cls(
            nothing,
            nothing,
            nothing,
            nothing,
            loss,
            quiz_proposal(zeros),
            zeros,
            np.zeros((count, 0)),
            np.zeros((count, 0), np.float32),
        )

    def without(self, rows: Sequence[int], regression: bool) -> "Predictions":
        """With null for these rows. It overwrites the arrays."""
        if not rows:
            return self
        columns: list[list[Any]] = [list(column) for column in self[:4]]
        for column, row in product(columns, rows):
            column[row] = None
        self.expected_loss[rows], self.outputs[rows] = 0.0 if regression else 1.0, np.nan
        return Predictions._make([*columns, *self[4:]])

    def messages(self, ids: Iterable[str], version: int) -> Iterator[Prediction]:
        return map(Prediction, ids, self.values, self.confidences, repeat(version), self.lows, self.highs)


@dataclass(frozen=True, eq=False)
class Classifier:
    encoding: Encoding
    predictor: Predictor
    classes: Sequence[str]

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        return np.array(self.classes, dtype=object)

    def predict(self, events: Sequence[Event]) -> Predictions:
        x = self.encoding.encode(events)
        return self.predict_encoded(x).without(self.encoding.strangers(events, x), regression=False)

    def predict_encoded(self, x: Matrix) -> Predictions:
        scores = self.predictor.score(x)
        probabilities = scores.probabilities.astype(np.float64).clip(0, 1)
        chosen = probabilities.argmax(axis=1) if scores.predictions is None else scores.predictions
        confidence = probabilities[np.arange(len(x)), chosen]
        nothing = [None] * len(x)
        return Predictions(
            self._names[chosen].tolist(),
            confidence.round(4).tolist(),
            nothing,
            nothing,
            1 - confidence,
            quiz_proposal(1 - confidence),
            scores.ratio_bound.astype(np.float64),
            probabilities,
            x,
        )


@dataclass(frozen=True, eq=False)
class Regressor:
    encoding: Encoding
    predictor: Estimator

    def predict(self, events: Sequence[Event]) -> Predictions:
        x = self.encoding.encode(events)
        return self.predict_encoded(x).without(self.encoding.strangers(events, x), regression=True)

    def predict_encoded(self, x: Matrix) -> Predictions:
        estimates = self.predictor.score(x)
        variance = (estimates.deviation.astype(np.float64) ** 2).mean(axis=1).clip(min=1e-200)
        return Predictions(
            _values(estimates.mean),
            [COVERAGE] * len(x),
            _values(estimates.low),
            _values(estimates.high),
            variance,
            # A squared error's spread is proportional to its mean. A third of the mass is uniform.
            variance / variance.mean() + 0.5,
            estimates.ratio_bound.astype(np.float64),
            estimates.mean.astype(np.float64),
            x,
        )


Fitted = Classifier | Regressor


def columns_of(encoding: Encoding) -> Columns:
    return Columns(encoding.column_kinds, encoding.column_fields, encoding.centres, encoding.scales)


def loss(prediction: Value | None, label: Value) -> float:
    """Zero or one for a class; for numbers, the squared error averaged over the targets."""
    if isinstance(label, str):
        return float(label != prediction)
    return 0.0 if prediction is None else float(np.square(np.subtract(prediction, label)).mean())


def _values(numbers: Floats | Matrix) -> list[Value]:
    """A number a row for one target, and a list a row for several."""
    values: list[Value] = (numbers[:, 0] if numbers.shape[1] == 1 else numbers).tolist()
    return values
