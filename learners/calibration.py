"""Turns scores into probabilities that mean what they say."""

import numpy as np

from labelsieve.learners.interface import Floats, Ints

_PRIOR_SPREAD = 0.3
_GRID = np.linspace(-1.2, 1.2, 17)
"""Logarithms of the sharpness over its prior median."""


def log_probabilities(scores: Floats, sharpness: float | Floats) -> Floats:
    logits = scores * sharpness
    logits = logits - logits.max(axis=-1, keepdims=True)
    normalised: Floats = logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
    return normalised


def fit_sharpness(scores: Floats, classes: Ints, doubt: float = 1.0) -> float:
    """The posterior mean of the factor that turns scores into logits. No score may have seen its own label.

    `doubt` divides the prior's median.
    """
    # With more classes, the best one has to outweigh more rivals.
    tried = (2.0 + 2.6 * np.log(scores.shape[1])) / doubt * np.exp(_GRID)
    likelihood = log_probabilities(scores, tried[:, None, None])[:, np.arange(len(classes)), classes].sum(axis=1)
    return float(np.exp(log_probabilities(likelihood - 0.5 * (_GRID / _PRIOR_SPREAD) ** 2, 1.0)) @ tried)


def selection_correction(labels: int) -> float:
    """A measured factor on a sharpness that was fitted by leaving labels out.

    A view learned from few labels flatters them even when they are left out. Among many, most were chosen for being
    hard, and other events with the same scores are right more often.
    """
    return float(np.clip((labels / 200) ** 0.15, 0.8, 1.12))


def optimism(fitted_scales: float, label_bits: float) -> float:
    """How far the sharpness is overstated because column scales were fitted to the very labels that are left out."""
    return min(0.96 + 1.5 * fitted_scales / max(label_bits, 1.0), 1.3)
