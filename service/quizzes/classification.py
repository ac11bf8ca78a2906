"""The figures of a classification stream."""

from collections.abc import Sequence

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.status import Figures
from labelsieve.service.quizzes.evidence import RECENT_QUIZZES, Evidence, Quiz, Rescored
from labelsieve.service.quizzes.hindsight import Hindsight, hindsight
from labelsieve.streams.messages import Value

_ROUND = 25
"""Consecutive quizzes that count as one of the paper's rounds."""
_LEAST_PROBABILITY = 1e-3
"""Cross-entropy is capped, or one label of a class that the model has not seen would make it infinite."""


class ClassFigures:
    def __init__(self, classes: Sequence[str]) -> None:
        self._index = {name: number for number, name in enumerate(classes)}

    def all(self, evidence: Evidence, rescored: Rescored | None, since: int) -> Figures:
        newest = rescored and rescored.newest(since=since)
        served = self.served(evidence, rescored)
        precision, recall = _per_class(evidence)
        return Figures(
            served=served,
            recent=self.of_predictions(evidence.newest(RECENT_QUIZZES), rescored and rescored.newest(RECENT_QUIZZES)),
            target=_on_target(evidence),
            current=self.current(newest) if newest else None,
            cross_entropy=self._cross_entropy(newest) if newest else None,
            regret=_regret(served, rescored) if rescored else None,
            precision=precision,
            recall=recall,
        )

    def served(self, evidence: Evidence, rescored: Rescored | None = None) -> Interval | None:
        """The share of served predictions that were wrong, null ones included."""
        if not evidence.answered:
            return None
        totals, quizzes = evidence.totals, evidence.quizzes
        weights = evidence.weights * [quiz.stratum.prediction is not None and not quiz.known_anyway for quiz in quizzes]
        expected = np.array([quiz.stratum.expected_loss for quiz in quizzes])
        outcomes = _mistakes(quizzes, [quiz.stratum.prediction for quiz in quizzes])
        later = hindsight(rescored, self._index, weights, outcomes) if rescored else Hindsight()
        terms = risk.zero_one(weights, (expected + later.beliefs).clip(0, 1), outcomes)._replace(
            losses=np.array([0, 1]) - (expected + later.controls)[:, None], control_variance=later.variance
        )
        residual = risk.total_loss(terms) if weights.any() else Interval(0.0, -totals.events, totals.events)
        known = totals.expected_loss + later.total + sum(stratum.known_residual for stratum in evidence.strata)
        certain = totals.unpredicted + sum(stratum.known_mistakes for stratum in evidence.strata)
        return residual.scaled(1 / totals.events, known / totals.events).clipped(certain / totals.events, 1)

    def of_predictions(self, evidence: Evidence, rescored: Rescored | None = None) -> Interval | None:
        """The share of wrong ones among the served predictions that were not null."""
        served = self.served(evidence, rescored)
        if served is None or not any(quiz.stratum.prediction and quiz.label for quiz in evidence.quizzes):
            return None
        totals = evidence.totals
        made = totals.events - totals.unpredicted
        return served.scaled(totals.events / made, -totals.unpredicted / made).clipped(0, 1)

    def current(self, rescored: Rescored) -> Interval | None:
        """The current model's share of mistakes on events that it has not been trained on."""
        terms = _integrated_terms(rescored)
        return _mistake_share(rescored, *terms) if terms else None

    def unit(self, rescored: Rescored) -> float:
        """The risk of a model that knows nothing, roughly."""
        return 1.0

    def changed(self, before: Floats, after: Floats, rescored: Rescored) -> float:
        """The share of events whose summaries differ."""
        return float((before != after).mean())

    def summaries(self, outputs: Floats) -> Floats:
        """A number per event that stands for its prediction."""
        classes: Floats = outputs.argmax(axis=1).astype(np.float64)
        return classes

    def _cross_entropy(self, rescored: Rescored) -> Interval | None:
        if (terms := _integrated_terms(rescored)) is None:
            return None
        # A last outcome stands for any class that the model has not seen.
        unseen, labels = len(self._index), [quiz.label for quiz in rescored.evidence.quizzes]
        outcomes = np.array(
            [risk.UNANSWERED if each is None else self._index.get(str(each), unseen) for each in labels]
        )
        beliefs = np.pad(rescored.quizzes.outputs, ((0, 0), (0, 1)))
        losses = _log_loss(beliefs) - _entropy(beliefs)[:, None]
        residual = risk.total_loss(risk.Quizzes(terms[0], losses, beliefs, outcomes, terms[1]))
        return residual.scaled(1, _entropy(rescored.sample.outputs).mean()).clipped(0, -np.log(_LEAST_PROBABILITY))


def _regret(served: Interval | None, rescored: Rescored) -> Interval | None:
    """The mistakes served so far, less those that the current model would make on the same events."""
    terms, events = rescored.hold_out_terms(), rescored.evidence.totals.events
    if served is None or terms is None:
        return None
    return served.less(_mistake_share(rescored, terms[0] * rescored.evidence.weights / events, terms[1])).scaled(events)


def _mistake_share(rescored: Rescored, weights: Floats, inflation: Floats) -> Interval:
    outcomes = _mistakes(rescored.evidence.quizzes, rescored.quizzes.values)
    residual = risk.total_loss(risk.zero_one(weights, rescored.quizzes.expected_loss, outcomes, inflation))
    return residual.scaled(1, rescored.sample.expected_loss.mean()).clipped(0, 1)


def _integrated_terms(rescored: Rescored) -> tuple[Floats, Floats] | None:
    """The held-out quizzes' weights in the integrated estimate, and their variance factors."""
    if (terms := rescored.hold_out_terms()) is None:
        return None
    expected, count = rescored.quizzes.expected_loss, len(rescored.evidence.quizzes)
    variances = expected * (1 - expected) + 1e-6
    rounds = np.arange(count) * max(count // _ROUND, 1) // count
    # Half of each variance is the common one, so a round is not favoured much for holding easy events by chance.
    return terms[0] * risk.integrate_rounds(rescored.evidence.weights, variances + variances.mean(), rounds), terms[1]


def _per_class(evidence: Evidence) -> tuple[dict[str, Interval], dict[str, Interval]]:
    """The precision and the recall of the served predictions that were not null."""
    precision: dict[str, Interval] = {}
    recall: dict[str, Interval] = {}
    quizzes = [quiz for quiz in evidence.quizzes if quiz.stratum.prediction is not None]
    weights = evidence.weights[[quiz.stratum.prediction is not None for quiz in evidence.quizzes]]
    labels = np.array([quiz.label for quiz in quizzes], dtype=object)
    predictions = np.array([quiz.stratum.prediction for quiz in quizzes], dtype=object)
    unanswered = np.array([label is None for label in labels], dtype=np.bool_)
    for name in sorted({*labels, *predictions} - {None}):
        said, was = predictions == name, labels == name
        hits, maybe_hits = weights[said & was], weights[said & unanswered]
        if interval := risk.proportion(hits, weights[said & ~was & ~unanswered], maybe_hits, maybe_hits):
            precision[name] = interval
        if interval := risk.proportion(hits, weights[was & ~said], maybe_hits, weights[unanswered & ~said]):
            recall[name] = interval
    return precision, recall


def _on_target(evidence: Evidence) -> Interval | None:
    """The share of mistakes among the predictions for events that match the target filter."""
    inside = np.array([quiz.stratum.on_target and quiz.stratum.prediction is not None for quiz in evidence.quizzes])
    outcomes = _mistakes(evidence.quizzes, [quiz.stratum.prediction for quiz in evidence.quizzes])[inside]
    weights = evidence.weights[inside]
    unknown = weights[outcomes == risk.UNANSWERED]
    return risk.proportion(weights[outcomes == 1], weights[outcomes == 0], unknown, unknown)


def _mistakes(quizzes: Sequence[Quiz], predictions: Sequence[Value | None]) -> Ints:
    pairs = zip(quizzes, predictions, strict=True)
    return np.array([risk.UNANSWERED if quiz.label is None else quiz.label != said for quiz, said in pairs], np.int64)


def _log_loss(probabilities: Floats) -> Floats:
    losses: Floats = -np.log(probabilities.clip(min=_LEAST_PROBABILITY))
    return losses


def _entropy(probabilities: Floats) -> Floats:
    entropy: Floats = (probabilities * _log_loss(probabilities)).sum(axis=1)
    return entropy
