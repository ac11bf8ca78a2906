"""What a few extreme errors can add to a mean loss, although no quiz has met them."""

import math

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.quiz_estimators import loss_ratio, wilson

_TAIL_SHARE, _LEAST_IN_TAIL, _MOST_IN_TAIL = 0.1, 5, 100
_TRIALS, _LARGEST_DRAWN = 400, 100
_NEGLIGIBLE = 1e-6
_HEAVIEST = 0.85
"""Errors are taken to have a finite variance, or no number of labels could bound their squares."""


def tailed_ratio(
    weights: Floats, losses: Floats, expected: Floats, relative_variance: float, seen: Floats, events: float
) -> Interval | None:
    """As `loss_ratio`, but wide enough for the tail that `seen` shows: losses over expected ones, from any labels."""
    plain, seen = loss_ratio(weights, losses, expected, relative_variance), seen[np.isfinite(seen)]
    count = min(int(_TAIL_SHARE * len(seen)), _MOST_IN_TAIL)
    start = float(np.partition(seen, -count - 1)[-count - 1]) if count >= _LEAST_IN_TAIL else 0.0
    if plain and not (start and plain.estimate):
        return _without_a_tail(plain, weights[~np.isnan(losses) & (weights > 0)], seen)
    body = loss_ratio(weights, np.minimum(losses, start * expected), expected, relative_variance)
    if not (plain and body and events > 0):
        return plain
    median, most = excess_bounds(seen, start, events)
    low = body.low + min(median, plain.estimate - body.estimate)
    return plain.hull(Interval(0.0, low, body.estimate + median + math.hypot(body.high - body.estimate, most - median)))


def _without_a_tail(plain: Interval, weights: Floats, seen: Floats) -> Interval | None:
    """Quizzes that met next to no loss bound how often there is one. Only other labels can tell how large it is."""
    if not len(unmet := seen[_NEGLIGIBLE * seen > plain.estimate]):
        return plain if plain.estimate else None
    share = wilson(0, weights.sum() ** 2 / (weights @ weights))
    return plain._replace(high=plain.high + share.high * float(unmet.mean()))


def excess_bounds(ratios: Floats, start: float, events: float) -> tuple[float, float]:
    """The median and the 97.5% quantile of the mean excess over `start` among so many events.

    The ratios that were seen get Bayesian bootstrap weights. One more weight is for those beyond them all, which follow
    Pareto's law with Hill's estimate of its shape.
    """
    random, tail = np.random.default_rng(0), ratios[ratios > start]
    if not len(tail):
        return 0.0, 0.0
    weights = random.standard_exponential((_TRIALS, len(tail) + 1)) / len(ratios)
    shapes = (np.log(tail / start).sum() / random.gamma(len(tail), size=(_TRIALS, 1))).clip(max=_HEAVIEST)
    counts = events * weights[:, -1:]
    # The k-th largest of n lies at the share of the tail that the k-th arrival of a Poisson process has of n.
    shares = random.standard_exponential((_TRIALS, _LARGEST_DRAWN)).cumsum(axis=1) / counts
    smaller = counts * (1 - shares[:, -1:].clip(max=1) ** (1 - shapes)) / (1 - shapes)
    beyond = tail.max() * ((shares**-shapes * (shares < 1)).sum(axis=1) + smaller[:, 0]) / events
    median, high = np.quantile(weights[:, :-1] @ (tail - start) + beyond, [0.5, 0.975])
    return float(median), float(high)
