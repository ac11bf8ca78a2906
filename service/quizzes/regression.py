"""The figures of a regression stream. Unanswered quizzes are left out, as a numeric error has no worst case."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk.heavy_tails import tailed_ratio
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.paired import Pairs
from labelsieve.ops.status import BaselineFigures, Figures
from labelsieve.service.quizzes.contrast import Served
from labelsieve.service.quizzes.evidence import Evidence
from labelsieve.service.quizzes.figures import Labels, TaskFigures, allowing_for_change
from labelsieve.service.quizzes.rescored import Rescored
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.pairs import losses, number_pairs

_RELATIVE_VARIANCE = {1: math.pi / 2 - 1, 2: 2.0}
"""Variance over squared mean of a normal error's absolute value and of its square."""


class RegressionFigures(TaskFigures):
    def own(self, evidence: Evidence, rescored: Rescored | None, newest: Rescored | None) -> Figures:
        drawn = [quiz.drawn for quiz in evidence.quizzes]
        on_target = [each.prediction if each.on_target else None for each in drawn]
        return Figures(
            served=self.of_predictions(evidence),
            target=self._plain_mean(evidence, on_target, [entry.prediction for entry in self.judged]),
            served_absolute=self.of_predictions(evidence, power=1),
            current_absolute=newest and allowing_for_change(partial(self.current, power=1), newest),
        )

    def of_predictions(self, evidence: Evidence, rescored: Rescored | None = None, power: int = 2) -> Interval | None:
        """The mean squared or absolute error. Those of answered requests count exactly."""
        if not evidence.answered:
            return None
        totals, quizzes, known = evidence.totals, evidence.quizzes, evidence.among(self.judged)
        errors, expected = _errors([quiz.drawn for quiz in quizzes], [quiz.label for quiz in quizzes], power)
        weights = evidence.weights_of_the_unknown
        weights = weights if (weights * ~np.isnan(errors)).any() else evidence.weights
        made = totals.events - totals.unpredicted
        if not (ratio := self._ratio(weights, errors, expected, made - len(known), power)):
            return None
        known_errors, known_expected = _errors(known, [entry.verdict for entry in known], power)
        rest = (totals.expected_loss if power == 2 else totals.deviation) - known_expected.sum()
        return ratio.scaled(max(rest, 0) * (len(known) < made) / made, np.nansum(known_errors) / made)

    def current(self, rescored: Rescored, power: int = 2) -> Interval | None:
        evidence = rescored.evidence
        if (terms := evidence.hold_out_terms()) is None:
            return None
        errors = losses(rescored.quizzes.values, [quiz.label for quiz in evidence.quizzes], power)
        expected, believed = (each ** (power / 2) for each in rescored.expected_losses())
        ratio = self._ratio(evidence.weights * terms[0], errors, expected, self.books.open.end, power)
        return ratio and ratio.scaled(believed.mean())

    def of_baseline(self, evidence: Evidence) -> BaselineFigures:
        asked = [quiz.drawn.remarks.baseline for quiz in evidence.quizzes]
        return BaselineFigures(self._plain_mean(evidence, asked, [entry.remarks.baseline for entry in self.judged]))

    def pairs(self, first: Labels, now: Predictions, labels: Labels) -> Pairs:
        return number_pairs(first, now.values, now.expected_loss, labels)

    def baseline_pairs(self, served: Sequence[Served], labels: Labels) -> Pairs:
        theirs, ours = [each.remarks.baseline for each in served], [each.prediction for each in served]
        return number_pairs(theirs, ours, np.array([each.expected_loss for each in served]), labels)

    def unit(self, rescored: Rescored) -> float:
        """The variance of the labels."""
        now = rescored.sample.now
        return float(now.outputs.var(axis=0).mean() + now.expected_loss.mean())

    def changed(self, before: Floats, after: Floats, rescored: Rescored) -> float:
        """By more than half of a typical error."""
        return float(((before - after) ** 2 > rescored.sample.now.expected_loss.mean() / 4).mean())

    def summaries(self, outputs: Floats) -> Floats:
        sums: Floats = outputs.sum(axis=1) / math.sqrt(outputs.shape[1])
        return sums

    def _ratio(self, weights: Floats, errors: Floats, expected: Floats, events: int, power: int) -> Interval | None:
        return tailed_ratio(weights, errors, expected, _RELATIVE_VARIANCE[power], self._seen ** (power / 2), events)

    @cached_property
    def _seen(self) -> Floats:
        """All known squared errors, over the expected ones."""
        errors, expected = _errors(self.judged, [entry.verdict for entry in self.judged], 2)
        return errors / expected

    def _plain_mean(self, evidence: Evidence, asked: Labels, judged: Labels) -> Interval | None:
        """The squared error of these predictions for the quizzes. `judged` are the like for all answered requests."""
        errors = losses(asked, [quiz.label for quiz in evidence.quizzes])
        if np.isnan(errors).all():
            return None
        seen, ones = losses(judged, [entry.verdict for entry in self.judged]), np.ones(len(errors))
        return tailed_ratio(evidence.weights, errors, ones, _RELATIVE_VARIANCE[2], seen, len(evidence.span))


def _errors(served: Sequence[Served], labels: Labels, power: int) -> tuple[Floats, Floats]:
    """As they were, and as the served model expected them."""
    errors = losses([each.prediction for each in served], labels, power)
    return errors, np.array([each.expected_loss for each in served]) ** (power / 2)
