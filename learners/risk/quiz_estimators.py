"""Unbiased estimates, with 95% intervals, from events that were drawn with known probabilities.

A quiz that was drawn with probability p stands for 1 / p events. A control variate, the loss that the model itself
expected, is subtracted from each answer and added back for all events, which removes variance and adds no bias.
"""

from typing import NamedTuple

import numpy as np
import scipy

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.interval import Interval

Z = 1.959964
UNANSWERED = -1
_UNIFORM_FLOOR = 0.5
"""The mass that every event gets, relative to the mean that uncertainty gives."""
LEAST_PROBABILITY = 0.002
"""However sure the model is, intervals allow for its being wrong."""
_TILTS = np.linspace(-12, 12, 97)
_STEPS = np.linspace(-1, 1, 4001)


class Quizzes(NamedTuple):
    """n quizzes, each with k possible outcomes."""

    weights: Floats
    """(n,) The events that each stands for."""
    losses: Floats
    """(n, k) The loss under each outcome, less its control variate."""
    probabilities: Floats
    """(n, k) The model's belief in each outcome. It shapes the interval, not the estimate."""
    outcomes: Ints
    """(n,) The outcome that the answer gave, or UNANSWERED."""
    inflation: Floats | float = 1.0
    """Multiplies the variance of a quiz whose weight would have been larger under another answer."""
    control_variance: float = 0.0
    """Of the control variates' total, where that is itself an estimate."""


def quiz_proposal(expected_loss: Floats, variance: Floats | None = None) -> Floats:
    """Each event's relative chance of being a quiz: the spread of its zero-one loss, plus a uniform floor.

    With the expected loss g as control variate, sqrt(g (1 - g)) is the proposal of least variance. Another loss
    has another `variance`.
    """
    spread = np.sqrt((expected_loss * (1 - expected_loss) if variance is None else variance) + LEAST_PROBABILITY**2)
    masses: Floats = spread + _UNIFORM_FLOOR * (spread.sum() / len(spread))
    return masses


def zero_one(weights: Floats, expected_loss: Floats, outcomes: Ints, inflation: Floats | float = 1.0) -> Quizzes:
    """Quizzes whose outcome is 0 for a right prediction and 1 for a wrong one."""
    losses = np.array([0.0, 1.0]) - expected_loss[:, None]
    return Quizzes(weights, losses, np.stack([1 - expected_loss, expected_loss], axis=1), outcomes, inflation)


def total_loss(quizzes: Quizzes) -> Interval:
    """The total of `losses` over the events that the quizzes stand for.

    An unanswered quiz counts at its best for `low` and at its worst for `high`. For the estimate it is never assumed to
    be better than the model expects, or than the other answers suggest.
    """
    weights, losses, probabilities, outcomes = quizzes[:4]
    answered = outcomes != UNANSWERED
    reach = float(np.ptp(losses, axis=1).max(initial=1e-9))
    floor = LEAST_PROBABILITY / max(int(losses.shape[1]) - 1, 1)
    tilted = scipy.special.softmax(np.log(probabilities + floor) + _TILTS[:, None, None] * (losses / reach), axis=2)
    means, squares = (tilted * losses).sum(axis=2), (tilted * losses**2).sum(axis=2)

    observed = losses[np.arange(len(outcomes)), outcomes]
    total = (weights * answered) @ observed
    fitted = np.abs(means @ (weights * answered) - total).argmin() if answered.any() else len(_TILTS) // 2
    imputed = np.maximum(means[fitted], (probabilities * losses).sum(axis=1))
    low, _ = _score_interval(quizzes, np.where(answered, observed, losses.min(axis=1)), means, squares)
    _, high = _score_interval(quizzes, np.where(answered, observed, losses.max(axis=1)), means, squares)
    return Interval(float(weights @ np.where(answered, observed, imputed)), low, high)


def _score_interval(quizzes: Quizzes, observed: Floats, means: Floats, squares: Floats) -> tuple[float, float]:
    """Like Wilson's: every total within Z deviations of the estimate, by the deviation that would hold under it.

    `means` and `squares` are each loss's moments as the model's beliefs are tilted from the lowest loss to the highest.
    """
    weights, count = quizzes.weights, max(int(np.count_nonzero(quizzes.weights)), 1)
    total, totals = weights @ observed, means @ weights
    variances = (squares @ (weights**2 * quizzes.inflation) - totals**2 / count).clip(min=0)
    # A surprise with a large weight shows more variance than any tilt explains.
    variances += max(0.0, weights**2 @ observed**2 - total**2 / count - np.interp(total, totals, variances))
    variances += quizzes.control_variance
    candidates = total + _STEPS * Z * np.sqrt(variances.max())
    kept = candidates[(candidates - total) ** 2 <= Z**2 * np.interp(candidates, totals, variances) + 1e-12]
    return float(kept[0]), float(kept[-1])


def after_few(interval: Interval, mistakes: int) -> Interval:
    """After up to three mistakes a score interval's low end is too high, and Poisson's exact one takes its place."""
    if mistakes > 3:
        return interval
    share = scipy.special.gammaincinv(mistakes, 0.025) / mistakes if mistakes else 0.0
    return interval._replace(low=min(interval.low, float(share * interval.estimate)))


def integrate_rounds(weights: Floats, variances: Floats, rounds: Ints) -> Floats:
    """Weights that sum to 1 and combine rounds of quizzes by inverse variance (Yu, Shi and Yu, 2023).

    Each round gives a ratio estimate. `variances` are those of the single losses as the newest model predicts them:
    variances taken from the answers would favour rounds that happened to hold no mistakes.
    """
    normalised = weights / np.bincount(rounds, weights)[rounds]
    round_variances = np.bincount(rounds, normalised**2 * variances)
    combined: Floats = normalised / round_variances[rounds]
    combined /= combined.sum()
    return combined


def proportion(hits: Floats, misses: Floats, unknown_hits: Floats, unknown_misses: Floats) -> Interval | None:
    """hits / (hits + misses) from the weights of quizzes, by Wilson's interval at their effective number.

    Unanswered quizzes that could be misses lower `low`, and those that could be hits raise `high`.
    """
    if len(hits) + len(misses) == 0:
        return None
    return Interval(
        _wilson(hits, misses).estimate,
        _wilson(hits, np.concatenate([misses, unknown_misses])).low,
        _wilson(np.concatenate([hits, unknown_hits]), misses).high,
    )


def _wilson(hits: Floats, misses: Floats) -> Interval:
    weights = np.concatenate([hits, misses])
    return wilson(float(hits.sum() / weights.sum()), weights.sum() ** 2 / (weights**2).sum())


def wilson(share: float, count: float) -> Interval:
    centre = share + Z**2 / (2 * count)
    half = Z * np.sqrt(max(share * (1 - share), 0) / count + Z**2 / (4 * count**2))
    shrink = 1 + Z**2 / count
    return Interval(share, float(centre - half) / float(shrink), float(centre + half) / float(shrink)).clipped(0, 1)


def hold_out_probability(wrong: bool, width: float) -> float:
    """The chance that an answered quiz is kept for testing and not fed back to training.

    It falls with the feedback score of Yu, Shi and Yu, loss plus diversity; the posterior width is the diversity.
    It never reaches 0, so weighting by its inverse keeps the held-out quizzes unbiased.
    """
    return 0.8 - 0.2 * wrong - 0.2 * min(width, 1.0)


def loss_ratio(weights: Floats, losses: Floats, expected: Floats, relative_variance: float) -> Interval | None:
    """Total loss over total expected loss, for losses that are positive and skewed. NaN marks an unknown loss.

    The interval takes the estimate as gamma-distributed, which is exact for the squares of normal errors. Its variance
    is the larger of the observed one and that of losses with this `relative_variance`.
    """
    known = ~np.isnan(losses) & (weights > 0)
    if not known.any():
        return None
    observed, predicted = (weights * losses)[known], (weights * expected)[known]
    ratio = observed.sum() / predicted.sum()
    spread = relative_variance * float(((predicted / predicted.sum()) ** 2).sum())
    if ratio > 0:
        spread = max(spread, float((((observed - ratio * predicted) / observed.sum()) ** 2).sum()))
    low, high = 1 / (spread * scipy.special.gammaincinv(1 / spread, [0.975, 0.025]))
    return Interval(1, low, high).scaled(ratio)
