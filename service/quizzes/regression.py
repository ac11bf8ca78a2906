"""The figures of a regression stream. Unanswered quizzes are left out, as a numeric error has no worst case."""

import math
from collections.abc import Sequence

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.status import Figures
from labelsieve.service.quizzes.evidence import RECENT_QUIZZES, Evidence, Quiz, Rescored
from labelsieve.streams.messages import Value

_RELATIVE_VARIANCE = {1: math.pi / 2 - 1, 2: 2.0}
"""Variance over squared mean of a normal error's absolute value and of its square."""


class RegressionFigures:
    def all(self, evidence: Evidence, rescored: Rescored | None, since: int) -> Figures:
        newest = rescored and rescored.newest(since=since)
        return Figures(
            served=self.of_predictions(evidence),
            recent=self.of_predictions(evidence.newest(RECENT_QUIZZES)),
            target=_on_target(evidence),
            current=self.current(newest) if newest else None,
            regret=_regret(rescored) if rescored else None,
            served_absolute=self.of_predictions(evidence, power=1),
            current_absolute=self.current(newest, power=1) if newest else None,
        )

    def of_predictions(self, evidence: Evidence, power: int = 2) -> Interval | None:
        """The mean squared or absolute error of the predictions that were not null."""
        if not evidence.answered:
            return None
        totals, strata = evidence.totals, [quiz.stratum for quiz in evidence.quizzes]
        errors = _errors(evidence.quizzes, [stratum.prediction for stratum in strata], power)
        expected = np.array([stratum.expected_loss for stratum in strata]) ** (power / 2)
        ratio = risk.loss_ratio(evidence.weights, errors, expected, _RELATIVE_VARIANCE[power])
        total = totals.expected_loss if power == 2 else totals.deviation
        return ratio and ratio.scaled(total / (totals.events - totals.unpredicted))

    def current(self, rescored: Rescored, power: int = 2) -> Interval | None:
        if (terms := rescored.hold_out_terms()) is None:
            return None
        errors = _errors(rescored.evidence.quizzes, rescored.quizzes.values, power)
        expected = rescored.quizzes.expected_loss ** (power / 2)
        ratio = risk.loss_ratio(rescored.evidence.weights * terms[0], errors, expected, _RELATIVE_VARIANCE[power])
        return ratio and ratio.scaled((rescored.sample.expected_loss ** (power / 2)).mean())

    def unit(self, rescored: Rescored) -> float:
        """The risk of a model that knows nothing, roughly: the variance of the labels."""
        return float(rescored.sample.outputs.var(axis=0).mean() + rescored.sample.expected_loss.mean())

    def changed(self, before: Floats, after: Floats, rescored: Rescored) -> float:
        """The share of events whose prediction has moved by more than half of a typical error."""
        return float(((before - after) ** 2 > rescored.sample.expected_loss.mean() / 4).mean())

    def summaries(self, outputs: Floats) -> Floats:
        """A number per event that stands for its prediction."""
        sums: Floats = outputs.sum(axis=1) / math.sqrt(outputs.shape[1])
        return sums


def _on_target(evidence: Evidence) -> Interval | None:
    errors = _errors(evidence.quizzes, [quiz.stratum.prediction for quiz in evidence.quizzes], 2)
    inside = np.array([quiz.stratum.on_target for quiz in evidence.quizzes])
    return risk.loss_ratio(evidence.weights * inside, errors, np.ones(len(errors)), _RELATIVE_VARIANCE[2])


def _regret(rescored: Rescored) -> Interval | None:
    """The squared error served so far, less what the current model would have on the same events."""
    if (terms := rescored.hold_out_terms()) is None:
        return None
    quizzes = rescored.evidence.quizzes
    served = _errors(quizzes, [quiz.stratum.prediction for quiz in quizzes], 2)
    excess = rescored.evidence.weights * terms[0] * (served - _errors(quizzes, rescored.quizzes.values, 2))
    total, half_width = np.nansum(excess), risk.Z * np.sqrt(np.nansum(excess**2))
    return Interval(0, -1, 1).scaled(half_width, total) if half_width else None


def _errors(quizzes: Sequence[Quiz], predictions: Sequence[Value | None], power: int) -> Floats:
    """NaN where the label or the prediction is missing."""
    errors = np.full(len(quizzes), math.nan)
    for row, (quiz, said) in enumerate(zip(quizzes, predictions, strict=True)):
        if quiz.label is not None and said is not None:
            errors[row] = (np.abs(np.asarray(said) - np.asarray(quiz.label)) ** power).mean()
    return errors
