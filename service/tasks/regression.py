"""Labels that are one number or several. The loss is the squared error, averaged over the numbers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from labelsieve.learners.interface import COVERAGE, Estimates, Floats, Matrix
from labelsieve.ops.status import Measure
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions, Task
from labelsieve.streams.decoding.numeric_labels import numeric_label
from labelsieve.streams.messages import Value

_FAR = 1.645
"""One normal error in ten is more than this many deviations."""


class Regression(Task):
    has_classes, measure, null_loss, looseness = False, Measure("RMS error", "RMS error", False), 0.0, 3

    def label_reader(self, settings: Settings, known: Sequence[Value] = ()) -> Callable[[Any], Value]:
        width = np.size(known[0]) if known else None

        def read(label: object) -> Value:
            nonlocal width
            width = len(numbers := numeric_label(label, width))
            return numbers[0] if width == 1 else list(numbers)

        return read

    def encode(self, labels: Sequence[Value | None], classes: list[str]) -> Floats:
        return np.array(labels, dtype=np.float64).reshape(len(labels), -1 if labels else 1)

    def predictions(self, scores: Estimates, classes: Sequence[str], x: Matrix, costs: Sequence[float]) -> Predictions:
        variance = (scores.deviation.astype(np.float64) ** 2).mean(axis=1).clip(min=1e-200)
        mass, bound = partial(_quiz_masses, variance), scores.ratio_bound.astype(np.float64)
        values, lows, highs = ((each[:, 0] if each.shape[1] == 1 else each).tolist() for each in scores[:3])
        no_classes = np.full(len(x), -1), [None] * len(x), [None] * len(x)
        return Predictions(values, [COVERAGE] * len(x), lows, highs, variance, mass, bound, scores.mean, x, *no_classes)

    def is_mistake(self, prediction: Value | None, label: Value | None, expected_loss: float) -> bool:
        """Whether the number was far from the label."""
        if prediction is None or label is None:
            return False
        return bool(np.square(np.asarray(prediction) - np.asarray(label)).mean() > _FAR**2 * expected_loss)


def _quiz_masses(variance: Floats) -> Floats:
    """A squared error's spread is proportional to its mean. A third of the mass is uniform."""
    return variance / variance.mean() + 0.5
