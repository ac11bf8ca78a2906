"""One prediction's loss less another's, summed over events. It is 0 wherever the two agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.learners.risk.interval import Interval

_UNLIKE = 0.5
_DIFFERENCES = np.array([-1.0, 0.0, 1.0])


class Pairs(NamedTuple):
    """A row for each event."""

    mean: Floats
    """The difference that a model expects."""
    spread: Floats
    """How far off that may be. For classes it is 1 where the two disagree."""
    known: Floats
    """The difference by the label; NaN without one."""
    chances: Floats
    """(n, 3) For classes, that the first, neither or the second is right. (n, 0) for numbers."""

    def take(self, rows: np.ndarray) -> Pairs:
        return Pairs._make(column[rows] for column in self)

    @classmethod
    def joined(cls, parts: Sequence[Pairs]) -> Pairs:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class Tested(NamedTuple):
    """Quizzes that were drawn in one way."""

    pairs: Pairs
    weights: Floats
    inflation: Floats


def surprise(groups: Sequence[Tested], spread: float, control_variance: float = 0.0) -> Interval:
    """The total of difference less mean over events whose spreads add up to `spread`.

    Each group gives a ratio estimate, and counts by the number of equal quizzes that it is worth.
    """
    parts, sizes, unmet = [], [], spread
    for pairs, weights, inflation in groups:
        rows = np.flatnonzero(weights * pairs.spread > 0)
        if len(rows):
            reach = weights[rows] * pairs.spread[rows]
            unmet -= reach.sum()
            sizes.append(reach.sum() ** 2 / (reach @ reach))
            parts.append((pairs.take(rows), weights[rows] * sizes[-1] / reach.sum(), inflation[rows]))
    if not parts or not spread:
        return Interval(0.0, -1.0, 1.0).scaled(2 * spread + risk.Z * control_variance**0.5)
    # Events that were seldom drawn may be missing altogether, and unlike the rest.
    control_variance += (_UNLIKE * max(unmet, 0)) ** 2
    pairs = Pairs.joined([part[0] for part in parts])
    weights = np.concatenate([part[1] for part in parts]) * spread / sum(sizes)
    unanswered = np.isnan(pairs.known)
    if pairs.chances.size:
        outcomes = np.where(unanswered, risk.UNANSWERED, pairs.known + 1).astype(np.int64)
        losses, inflation = _DIFFERENCES - pairs.mean[:, None], np.concatenate([part[2] for part in parts])
        return risk.total_loss(risk.Quizzes(weights, losses, pairs.chances, outcomes, inflation, control_variance))
    surprises = weights * np.where(unanswered, 0.0, pairs.known - pairs.mean)
    variance = max(surprises @ surprises, weights**2 @ pairs.spread**2)
    half = np.sqrt(scipy.special.stdtrit(sum(sizes) + 1, 0.975) ** 2 * variance + risk.Z**2 * control_variance)
    return Interval(0.0, -1.0, 1.0).scaled(half, surprises.sum())


def levelling_chances(weights: Floats, spreads: Floats, earlier: Floats) -> float:
    """The level to which one more draw can raise `earlier / spreads`, where that is lowest.

    `earlier` is each event's chance in the draws so far, and `weights` are the events that each stands for.
    """
    order = (earlier / spreads).argsort()
    levels = (1 + (weights * earlier)[order].cumsum()) / (weights * spreads)[order].cumsum()
    return float(levels.min())
