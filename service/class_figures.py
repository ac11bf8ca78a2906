"""The figures of a classification stream."""

from collections.abc import Sequence

import numpy as np

from labelsieve.learners import risk
from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.interval import Interval
from labelsieve.ops.status import Figures
from labelsieve.service.evidence import RECENT_QUIZZES, Evidence, Quiz, Rescored
from labelsieve.streams.messages import Value

_ROUND = 25
"""Consecutive quizzes that count as one of the paper's rounds."""
_LEAST_PROBABILITY = 1e-3
"""Cross-entropy is capped, or one label of a class that the model has not seen would make it infinite."""


class ClassFigures:
    def __init__(self, classes: Sequence[str]) -> None:
        self._index: dict[str | None, int] = {name: number for number, name in enumerate(classes)}

    def all(self, evidence: Evidence, rescored: Rescored | None, since: int) -> Figures:
        newest = rescored and rescored.newest(since)
        precision, recall = _per_class(evidence)
        return Figures(
            served=self.served(evidence),
            recent=self.served(evidence.newest(RECENT_QUIZZES)),
            target=_on_target(evidence),
            current=self.current(newest) if newest else None,
            cross_entropy=self._cross_entropy(newest) if newest else None,
            regret=self._regret(rescored) if rescored else None,
            precision=precision,
            recall=recall,
        )

    def served(self, evidence: Evidence) -> Interval | None:
        """The share of served predictions that were wrong, null ones included."""
        if not evidence.answered:
            return None
        totals, quizzes = evidence.totals, evidence.quizzes
        telling = np.array([quiz.stratum.prediction is not None and not quiz.known_anyway for quiz in quizzes])
        expected = np.array([quiz.stratum.expected_loss for quiz in quizzes])
        outcomes = _mistakes(quizzes, [quiz.stratum.prediction for quiz in quizzes])
        residual = Interval(0.0, -totals.events, totals.events)
        if telling.any():
            residual = risk.total_loss(risk.zero_one(evidence.weights[telling], expected[telling], outcomes[telling]))
        known = totals.expected_loss + sum(stratum.known_residual for stratum in evidence.strata)
        certain = totals.unpredicted + sum(stratum.known_mistakes for stratum in evidence.strata)
        return residual.scaled(1 / totals.events, known / totals.events).clipped(certain / totals.events, 1)

    def current(self, rescored: Rescored) -> Interval | None:
        """The current model's share of mistakes on events that it has not been trained on."""
        if (terms := _integrated_terms(rescored)) is None:
            return None
        outcomes = _mistakes(rescored.evidence.quizzes, rescored.quizzes.values)
        residual = risk.total_loss(risk.zero_one(terms[0], rescored.quizzes.expected_loss, outcomes, terms[1]))
        return residual.scaled(1, rescored.sample.expected_loss.mean()).clipped(0, 1)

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

    def _regret(self, rescored: Rescored) -> Interval | None:
        """The mistakes served so far, less those that the current model would make on the same events."""
        if (terms := rescored.hold_out_terms()) is None:
            return None
        evidence, now, totals = rescored.evidence, rescored.quizzes, rescored.evidence.totals
        # The outcomes are: the current prediction is right; the served one is right and differs; neither is right.
        beliefs, losses = np.zeros((2, len(evidence.quizzes), 3))
        outcomes = np.full(len(evidence.quizzes), risk.UNANSWERED)
        for row, (quiz, current) in enumerate(zip(evidence.quizzes, now.values, strict=True)):
            served = quiz.stratum.prediction
            if served != current:
                losses[row] = 1, -(served is not None), 0
                if isinstance(served, str) and served in self._index:
                    beliefs[row, 1] = now.outputs[row, self._index[served]]
            if quiz.label is not None:
                outcomes[row] = 0 if quiz.label == current else 1 if quiz.label == served else 2
        beliefs[:, 0] = 1 - now.expected_loss
        beliefs[:, 2] = (1 - beliefs.sum(axis=1)).clip(min=0)
        baseline = rescored.sample.expected_loss.mean()
        losses -= np.array([quiz.stratum.expected_loss - baseline for quiz in evidence.quizzes])[:, None]
        residual = risk.total_loss(risk.Quizzes(evidence.weights * terms[0], losses, beliefs, outcomes, terms[1]))
        total = residual.scaled(1, totals.expected_loss - baseline * totals.events)
        return total.clipped(-totals.events, totals.events)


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
    """The precision and the recall of served predictions."""
    precision: dict[str, Interval] = {}
    recall: dict[str, Interval] = {}
    weights = evidence.weights
    labels = np.array([quiz.label for quiz in evidence.quizzes], dtype=object)
    predictions = np.array([quiz.stratum.prediction for quiz in evidence.quizzes], dtype=object)
    unanswered = np.array([label is None for label in labels])
    for name in sorted({*labels, *predictions} - {None}):
        said, was = predictions == name, labels == name
        hits, maybe_hits = weights[said & was], weights[said & unanswered]
        if interval := risk.proportion(hits, weights[said & ~was & ~unanswered], maybe_hits, maybe_hits):
            precision[name] = interval
        if interval := risk.proportion(hits, weights[was & ~said], maybe_hits, weights[unanswered & ~said]):
            recall[name] = interval
    return precision, recall


def _on_target(evidence: Evidence) -> Interval | None:
    """The share of mistakes among the served events that match the target filter."""
    inside = np.array([quiz.stratum.on_target for quiz in evidence.quizzes])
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
