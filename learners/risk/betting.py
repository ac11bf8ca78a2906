"""Certifies an error limit by betting against it, and notices when it is broken after all.

Each quiz multiplies a wealth by 1 + stake x (limit - loss). While the error is above the limit, the wealth cannot be
expected to grow, whichever model served the event, so its chance of ever reaching 20 is at most 5% (Ville).
"""

import math

import numpy as np

from labelsieve.learners.interface import Floats

LEVELS = 20
OUTSIDE_MASS = 0.25
"""The chance of being a quiz for an event that cannot help a certificate, against that of one that can."""
_GOAL = math.log(20)
_MOST_AT_RISK = 0.8
_ALARM = math.log(50)
_BROKEN = 3
"""The alarm is quickest for an error of this many times the limit."""


def bets(expected_error: Floats, limit: float, evenness: Floats) -> Floats:
    """Kelly's, for a quiz that counts with this weight. A mistake never takes all of the wealth."""
    return ((1 - expected_error / limit) / evenness).clip(0, _MOST_AT_RISK) / (1 - limit)


def log_wealth(stakes: Floats, wrong: Floats, limit: float) -> Floats:
    """(quizzes + 1, levels) From the start, and after each quiz."""
    gains = np.log1p(stakes.clip(max=_MOST_AT_RISK / (1 - limit)) * (limit - wrong[:, None]))
    return np.vstack([np.zeros(LEVELS), gains.cumsum(axis=0)])


def certified_level(wealth: Floats) -> int:
    """The last of the levels that have all reached the goal, or -1. In a fixed order they share one 5%."""
    return int(np.append(wealth.max(axis=0) >= _GOAL, False).argmin()) - 1


def quizzes_to_goal(wealth: float, limit: float) -> float:
    """With the largest bet and no mistake."""
    return max(_GOAL - wealth, 0.0) / math.log1p(_MOST_AT_RISK * limit / (1 - limit))


def after_last_alarm(wrong: Floats, weights: Floats, limit: float) -> int:
    """The number of quizzes up to the last that showed the limit to be broken, by Page's cumulative sum."""
    broken = min(_BROKEN * limit, (1 + limit) / 2)
    steps = weights * np.where(wrong > 0, math.log(broken / limit), math.log((1 - broken) / (1 - limit)))
    start, total = 0, 0.0
    for row, step in enumerate(steps.tolist(), 1):
        total = max(total + step, 0.0)
        if total >= _ALARM:
            start, total = row, 0.0
    return start
