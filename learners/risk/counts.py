"""How many events have some property, such as being a missed fraud. Quick enough to do for hundreds of classes."""

import math

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.quiz_estimators import LEAST_PROBABILITY, UNANSWERED, after_few, wilson


def count_of(weights: Floats, outcomes: Ints, beliefs: Floats, believed: float, events: float) -> Interval:
    """Among `events`, whose chances of having it add up to `believed`. The arrays are the quizzes' among them.

    The interval is Wilson's, for as many uniform quizzes as these are worth. Unanswered ones widen it to both extremes.
    """
    if events < 0.5:
        return Interval(0.0, 0.0, 0.0)
    believed = min(max(believed, 0.0), events)
    if not len(weights):
        return Interval(believed, 0.0, events)
    chances, prior = beliefs.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY), believed / events
    # The weight that a quiz with the property is expected to have.
    typical = weights**2 @ (chances * (1 - chances)) / (weights @ chances) / (1 - weights @ chances / weights.sum())

    def interval(unanswered: Floats | float) -> Interval:
        surprises = weights * (np.where(outcomes == UNANSWERED, unanswered, outcomes) - beliefs)
        share = min(max(prior + surprises.sum() / events, 0.0), 1.0)
        spread = max(share * (1 - share), prior * (1 - prior), LEAST_PROBABILITY)
        found = wilson(share, events / max(typical, surprises @ surprises / (spread * events)))
        others = after_few(Interval(1 - share, 1 - found.high, 1), int(np.count_nonzero(outcomes == 0)))
        return after_few(found, int(np.count_nonzero(outcomes == 1)))._replace(high=1 - others.low).scaled(events)

    middle = interval(beliefs)
    return middle._replace(low=interval(0.0).low, high=interval(1.0).high) if UNANSWERED in outcomes else middle


def total(parts: list[Interval]) -> Interval:
    """Of independent estimates, by adding the squares of their margins."""
    estimate = sum(part.estimate for part in parts)
    below, above = (math.hypot(*(part[side] - part.estimate for part in parts)) for side in (1, 2))
    return Interval(estimate, estimate - below, estimate + above)


def share_of_both(first: Interval, second: Interval) -> Interval | None:
    """first / (first + second), for independent counts."""
    if first.estimate + second.estimate <= 0:
        return None
    share = first.estimate / (first.estimate + second.estimate)

    def moved(one: float, other: float, extreme: float) -> float:
        return (one / (one + other) if one + other > 0 else extreme) - share

    below = math.hypot(moved(first.low, second.estimate, 0), moved(first.estimate, second.high, 0))
    above = math.hypot(moved(first.high, second.estimate, 1), moved(first.estimate, second.low, 1))
    return Interval(share, share - below, share + above).clipped(0, 1)
