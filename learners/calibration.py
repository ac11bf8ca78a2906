"""Turns scores into probabilities that mean what they say."""

import numpy as np

from labelsieve.learners.interface import Floats, Ints

_PRIOR_SHARPNESS, _PRIOR_SPREAD = 6.0, 0.5
_GRID = _PRIOR_SHARPNESS * np.exp(np.linspace(-1.8, 1.8, 25))


def log_probabilities(scores: Floats, sharpness: float | Floats) -> Floats:
    logits = scores * sharpness
    logits = logits - logits.max(axis=-1, keepdims=True)
    normalised: Floats = logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))
    return normalised


def fit_sharpness(scores: Floats, classes: Ints) -> float:
    """The posterior mean of the factor that turns scores into logits. No score may have seen its own label."""
    likelihood = log_probabilities(scores, _GRID[:, None, None])[:, np.arange(len(classes)), classes].sum(axis=1)
    log_posterior = likelihood - 0.5 * (np.log(_GRID / _PRIOR_SHARPNESS) / _PRIOR_SPREAD) ** 2
    return float(np.exp(log_probabilities(log_posterior, 1.0)) @ _GRID)
