"""Turns scores into probabilities that mean what they say."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from labelsieve.learners.arrays import by_rows
from labelsieve.learners.interface import Floats, Ints, Matrix

SHARPNESS = 5.0
"""Scores times this are logits, until labels say otherwise."""
_PRIOR_SPREAD = 0.3
_GRID = np.linspace(-1.2, 1.2, 17)
"""Logarithms of the sharpness over its prior median."""
_BENDS, _PRIOR_BEND_PER_CLASS = np.linspace(0, 0.4, 21), 0.0015
_SUREST = 1 - 1e-6


class Calibration(NamedTuple):
    sharpness: float = SHARPNESS
    """The factor that turns scores into logits."""
    bend: float = 0.0
    """The leading class's log odds t count as t / (1 + bend t). Among many classes, a clear lead is often a mistake."""
    ceiling: float = 1.0
    """No number of labels proves that the model is never wrong, or that it has met every class."""

    @classmethod
    def fit(cls, scores: Floats, classes: Ints, doubt: float = 1.0) -> Self:
        """Posterior means. No score may have seen its own label. `doubt` divides the sharpness that is expected."""
        rows, count = np.arange(len(classes)), scores.shape[1]
        # With more classes, the best one has to outweigh more rivals.
        tried = (2.0 + 2.6 * np.log(count)) / doubt * np.exp(_GRID)
        likelihood = log_probabilities(scores, tried[:, None, None])[:, rows, classes].sum(axis=1)
        sharpness = float(scipy.special.softmax(likelihood - 0.5 * (_GRID / _PRIOR_SPREAD) ** 2) @ tried)
        odds = scipy.special.logit(np.exp(log_probabilities(scores, sharpness).max(axis=1)).clip(max=_SUREST))
        bent = odds / (1 + _BENDS[:, None] * odds.clip(min=0))
        likelihood = scipy.special.log_expit(np.where(scores.argmax(axis=1) == classes, bent, -bent)).sum(axis=1)
        return cls(
            sharpness, float(scipy.special.softmax(likelihood - _BENDS / (_PRIOR_BEND_PER_CLASS * count)) @ _BENDS)
        )

    def __call__(self, scores: Matrix) -> Matrix:
        """The probabilities."""
        # One event goes through as plain numbers, on which arithmetic is ten times as quick as on arrays.
        alone = len(scores) == 1
        lesser, greater = (min, max) if alone else (np.minimum, np.maximum)
        by_class = scores[0] if alone else by_rows(scores.T)
        powers = by_class - by_class.max(axis=0)
        powers *= self.sharpness
        total, even = np.exp(powers, out=powers).sum(axis=0), 1 / max(len(powers), 2)
        top, odds = 1 / total, -np.log(lesser(greater(total - 1, 1 / _SUREST - 1), 1.0))
        wanted = lesser(1 / (1 + np.exp(-odds / (odds * self.bend + 1))), self.ceiling)
        # What the leading class loses is spread evenly, which keeps the order of the classes.
        spread = greater(top - wanted, 0.0) / greater(top - even, 1e-6)
        powers *= top * (1 - spread)
        powers += even * spread
        probabilities: Matrix = powers[None] if alone else powers.T
        return probabilities


def log_probabilities(scores: Floats, sharpness: float | Floats) -> Floats:
    logits = scores * sharpness
    logits = logits - logits.max(axis=-1, keepdims=True)
    normalised: Floats = logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
    return normalised
