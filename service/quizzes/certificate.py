"""Decides from the quizzes which predictions may be automatic under `decisions.max_error`."""

import math
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk import betting
from labelsieve.learners.risk.betting import LEVELS, OUTSIDE_MASS
from labelsieve.service.quizzes.evidence import Evidence, Quiz
from labelsieve.service.serving.gate import Gate

_SHARES = np.arange(1, LEVELS + 1) / LEVELS
_PRIOR_MISTAKES, _PRIOR_EXPECTED = 0.4, 1.0
"""Where a model is surest, it tends to overrate its own error."""
_REMEMBERED_MISTAKES = 6
_PROMISING = 0.6
"""Quizzes aim at the levels that are expected to stay under this share of the limit. Closer ones take too many."""
_LEAST_AIM, _MOST_ANCHOR, _AHEAD = 3, 7, 2


class Standing(NamedTuple):
    """What the quizzes have shown about each level."""

    limit: float
    certified: int = -1
    wealth: tuple[float, ...] = (0.0,) * LEVELS
    """Its logarithm."""
    calibration: tuple[float, ...] = (_PRIOR_MISTAKES / _PRIOR_EXPECTED,) * LEVELS
    """Recent mistakes over those that the model expected. It sets the bets, and proves nothing."""

    @classmethod
    def of(cls, evidence: Evidence, limit: float, since: int) -> Standing:
        """A quiz without an answer counts as wrong, or labellers who skip hard events could earn a certificate."""
        quizzes = [quiz for quiz in evidence.quizzes if quiz.stratum.start >= since and quiz.drawn.stakes]
        quizzes.sort(key=lambda quiz: quiz.drawn.number)
        wrong = np.array([quiz.label != quiz.drawn.prediction for quiz in quizzes], np.float64)
        watched = np.array([quiz.drawn.remarks.auto * quiz.drawn.evenness * _settled(quiz) for quiz in quizzes])
        start = betting.after_last_alarm(wrong, watched, limit)
        if start == len(quizzes):
            return cls(limit)
        quizzes, wrong = quizzes[start:], wrong[start:]
        wealth = betting.log_wealth(np.array([quiz.drawn.stakes for quiz in quizzes]), wrong, limit)
        inside = np.array([[quiz.drawn.remarks.level if _settled(quiz) else LEVELS] for quiz in quizzes]) <= np.arange(
            LEVELS
        )
        fading = inside * np.exp(-limit / _REMEMBERED_MISTAKES * inside[::-1].cumsum(axis=0)[::-1])
        expected = np.array([quiz.drawn.expected_loss for quiz in quizzes])
        calibration = (wrong @ fading + _PRIOR_MISTAKES) / (expected @ fading + _PRIOR_EXPECTED)
        return cls(limit, betting.certified_level(wealth), tuple(wealth[-1].tolist()), tuple(calibration.tolist()))

    def gate(self, expected_loss: Floats) -> Gate:
        """For a model that expects these losses on a sample of recent events."""
        if not len(losses := np.sort(expected_loss)):
            return Gate()
        counts = np.ceil(_SHARES * len(losses)).astype(np.int64).clip(max=len(losses))
        expected = losses.cumsum()[counts - 1] / counts * self.calibration
        # On harder events than those it was earned on, the model's own doubt narrows the certificate.
        certified = _last(expected[: self.certified + 1] <= self.limit)
        aim = min(max(_last(expected <= _PROMISING * self.limit), _LEAST_AIM, certified + _AHEAD), LEVELS - 1)
        bets = betting.bets(expected, self.limit, np.where(np.arange(LEVELS) <= aim, 1.0, OUTSIDE_MASS))
        cutoffs = losses[counts - 1].clip(max=1 - 1e-9)
        return Gate(tuple(cutoffs.tolist()), tuple(bets.tolist()), certified, aim, min(aim, _MOST_ANCHOR))

    def quizzes_needed(self, gate: Gate) -> int:
        """For a first certificate, if none of them shows a mistake."""
        anchor, aim = (gate.anchor, gate.aim) if gate.cutoffs else (_LEAST_AIM, _LEAST_AIM)
        useful = _SHARES[anchor] / (_SHARES[aim] + OUTSIDE_MASS * (1 - _SHARES[aim]))
        return 0 if self.certified >= 0 else math.ceil(betting.quizzes_to_goal(self.wealth[0], self.limit) / useful)


def _settled(quiz: Quiz) -> bool:
    return quiz.entry is None or quiz.entry.state != "open" or quiz.label is not None


def _last(flags: np.ndarray) -> int:
    return int(np.flatnonzero(flags).max(initial=-1))
