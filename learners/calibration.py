"""Turns scores into probabilities that mean what they say."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from labelsieve.learners.arrays import by_rows, softmax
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
        probabilities = softmax(by_rows(scores.T) * self.sharpness)
        top, even = probabilities.max(axis=0), 1 / max(scores.shape[1], 2)
        within = top.clip(0.5, _SUREST)
        odds = np.log(within / (1 - within))
        wanted = np.minimum(1 / (1 + np.exp(-odds / (odds * self.bend + 1))), self.ceiling)
        # What the leading class loses is spread evenly, which keeps the order of the classes.
        spread = np.maximum(top - wanted, 0.0) / np.maximum(top - even, 1e-6)
        calibrated: Matrix = (probabilities * (1 - spread) + even * spread).T
        return calibrated


def log_probabilities(scores: Floats, sharpness: float | Floats) -> Floats:
    logits = scores * sharpness
    logits = logits - logits.max(axis=-1, keepdims=True)
    normalised: Floats = logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
    return normalised
