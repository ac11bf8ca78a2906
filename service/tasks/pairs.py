"""Two predictions for each event, side by side, under each task's loss."""

from collections.abc import Sequence

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.paired import Pairs
from labelsieve.streams.messages import Value

Values = Sequence[Value | None]


def class_pairs(
    first: Ints, first_chances: Floats, second: Ints, second_chances: Floats, labels: Ints | None = None
) -> Pairs:
    """Classes are numbers. -1 is a null prediction, which is wrong, or a missing label."""
    differs, known = first != second, np.full(len(first), np.nan)
    if labels is not None:
        known = np.where(labels >= 0, 1.0 * (labels == second) - (labels == first), np.nan)
    chances = np.column_stack([first_chances, (1 - first_chances - second_chances).clip(min=0), second_chances])
    return Pairs(differs * (second_chances - first_chances), 1.0 * differs, np.where(differs, known, 0.0), chances)


def number_pairs(first: Values, second: Values, variances: Floats, labels: Values | None = None) -> Pairs:
    """The label is expected around the second prediction. An event that lacks either counts for nothing."""
    mean = np.nan_to_num(losses(first, second))
    known = losses(first, labels) - losses(second, labels) if labels else np.full(len(mean), np.nan)
    return Pairs(mean, 2 * np.sqrt(mean) * np.sqrt(variances), np.where(mean > 0, known, 0.0), np.zeros((len(mean), 0)))


def losses(predictions: Values, labels: Values, power: int = 2) -> Floats:
    """The mean squared or absolute errors. NaN where either is missing, or they differ in length."""
    errors = np.full(len(labels), np.nan)
    for row, (said, label) in enumerate(zip(predictions, labels, strict=True)):
        if isinstance(said, float) and isinstance(label, float):
            errors[row] = abs(said - label) ** power
        elif isinstance(said, list) and isinstance(label, list) and len(said) == len(label):
            errors[row] = sum(abs(one - other) ** power for one, other in zip(said, label, strict=True)) / len(said)
    return errors
