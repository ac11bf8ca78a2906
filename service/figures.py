"""Turns strata and their answers into the published figures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelsieve.learners import risk
from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.interval import Interval
from labelsieve.service.ledger import Entry, Ledger
from labelsieve.service.reports import Lot
from labelsieve.service.strata import Strata, Stratum

RECENT_QUIZZES = 100
_CURRENT_QUIZZES = 1000
"""The current model is tested on at most this many of the newest quizzes."""
_ROUND = 25
"""Consecutive quizzes that count as one of the paper's rounds."""
_LEAST_PROBABILITY = 1e-3
"""Cross-entropy is capped, or one label of a class that the model has not seen would make it infinite."""


class Quiz(NamedTuple):
    stratum: Stratum
    entry: Entry | None

    @property
    def label(self) -> str | None:
        return self.entry.label if self.entry else None

    @property
    def known_anyway(self) -> bool:
        """Whether it was also an answered learning request, whose loss the stratum counts without a weight."""
        return self.entry is not None and self.label is not None and self.stratum.holds(self.entry.position)


class Evidence(NamedTuple):
    """The part of the stream that the figures speak of."""

    quizzes: list[Quiz]
    tail: list[Stratum]
    """The open stratum, unless answers are awaited before it."""

    @classmethod
    def gather(cls, strata: Strata, ledger: Ledger) -> "Evidence":
        """Stops at the last quiz that is settled. An open one before that was passed over, and counts as unanswered."""
        quizzes = [Quiz(stratum, ledger.get(stratum.quiz_id)) for stratum in strata.closed]
        while quizzes and quizzes[-1].stratum.quiz_id in ledger.open:
            quizzes.pop()
        return cls(quizzes, [strata.open] if len(quizzes) == len(strata.closed) else [])

    def newest(self, count: int, since: int = 0) -> "Evidence":
        return Evidence([quiz for quiz in self.quizzes[-count:] if quiz.stratum.start >= since], self.tail)

    @property
    def answered(self) -> int:
        return sum(quiz.label is not None for quiz in self.quizzes)

    @property
    def strata(self) -> list[Stratum]:
        return [quiz.stratum for quiz in self.quizzes] + self.tail

    @property
    def totals(self) -> Lot:
        return sum((stratum.lot for stratum in self.strata), Lot())

    @property
    def weights(self) -> Floats:
        """The events that each quiz stands for. The tail has no quiz yet, so all of them share it."""
        quizzed = sum(quiz.stratum.lot.events for quiz in self.quizzes)
        stretch = self.totals.events / quizzed
        return np.array([quiz.stratum.weight * stretch for quiz in self.quizzes])


def served_risk(evidence: Evidence) -> Interval | None:
    """The share of served predictions that were wrong, null ones included."""
    if not evidence.answered:
        return None
    totals, quizzes = evidence.totals, evidence.quizzes
    informative = np.array([quiz.stratum.prediction is not None and not quiz.known_anyway for quiz in quizzes])
    expected = np.array([quiz.stratum.expected_loss for quiz in quizzes])
    outcomes = _mistakes(quizzes, [quiz.stratum.prediction for quiz in quizzes])
    residual = risk.total_loss(
        risk.zero_one(evidence.weights[informative], expected[informative], outcomes[informative])
    )
    if not informative.any():
        residual = Interval(0.0, -totals.events, totals.events)
    known = totals.expected_loss + sum(stratum.known_residual for stratum in evidence.strata)
    certain = totals.unpredicted + sum(stratum.known_mistakes for stratum in evidence.strata)
    return residual.scaled(1 / totals.events, known / totals.events).clipped(certain / totals.events, 1)


def per_class(evidence: Evidence) -> tuple[dict[str, Interval], dict[str, Interval]]:
    """The precision and the recall of served predictions."""
    precision: dict[str, Interval] = {}
    recall: dict[str, Interval] = {}
    if not evidence.answered:
        return precision, recall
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


class Rescored(NamedTuple):
    """The current model's view of the quizzes and of the stream."""

    evidence: Evidence
    classes: Sequence[str]
    probabilities: Floats
    """(quizzes, classes)"""
    sample_probabilities: Floats
    """(sampled events that it was not trained on, classes)"""

    def newest(self, since: int) -> "Rescored":
        evidence = self.evidence.newest(_CURRENT_QUIZZES, since)
        probabilities = self.probabilities[len(self.probabilities) - len(evidence.quizzes) :]
        return self._replace(evidence=evidence, probabilities=probabilities)

    @property
    def predictions(self) -> list[str]:
        return [self.classes[index] for index in self.probabilities.argmax(axis=1).tolist()]

    @property
    def sample_expected_loss(self) -> float:
        return float(1 - self.sample_probabilities.max(axis=1).mean())

    def hold_out_terms(self) -> tuple[Floats, Floats] | None:
        """Each quiz's weight for surviving feedback, and its variance factor. None without a held-out answer."""
        factors, inflation = np.ones((2, len(self.probabilities)))
        tested = False
        for row, (_, entry) in enumerate(self.evidence.quizzes):
            if entry and entry.label is not None:
                kept = risk.hold_out_probability(entry.wrong, entry.width)
                factors[row] = entry.held_out / kept
                inflation[row] = kept / risk.hold_out_probability(True, entry.width)
                tested |= entry.held_out
        return (factors, inflation) if tested else None


def current_risk(rescored: Rescored) -> tuple[Interval, Interval] | None:
    """The zero-one loss and the cross-entropy that the current model has on events it has not been trained on."""
    terms = rescored.hold_out_terms()
    if terms is None:
        return None
    quizzes, probabilities = rescored.evidence.quizzes, rescored.probabilities
    expected = 1 - probabilities.max(axis=1)
    variances = expected * (1 - expected) + 1e-6
    rounds = np.arange(len(quizzes)) * max(len(quizzes) // _ROUND, 1) // len(quizzes)
    # Half of each variance is the common one, so a round is not favoured much for holding easy events by chance.
    weights = terms[0] * risk.integrate_rounds(rescored.evidence.weights, variances + variances.mean(), rounds)
    mistakes = risk.zero_one(weights, expected, _mistakes(quizzes, rescored.predictions), terms[1])
    zero_one = risk.total_loss(mistakes).scaled(1, rescored.sample_expected_loss).clipped(0, 1)

    # A last outcome stands for any class that the model has not seen.
    index = {name: number for number, name in enumerate(rescored.classes)}
    outcomes = np.array([risk.UNANSWERED if q.label is None else index.get(q.label, len(index)) for q in quizzes])
    beliefs = np.pad(probabilities, ((0, 0), (0, 1)))
    losses = _log_loss(beliefs) - _entropy(beliefs)[:, None]
    residual = risk.total_loss(risk.Quizzes(weights, losses, beliefs, outcomes, terms[1]))
    entropy = float(_entropy(rescored.sample_probabilities).mean())
    return zero_one, residual.scaled(1, entropy).clipped(0, -np.log(_LEAST_PROBABILITY))


def regret(rescored: Rescored) -> Interval | None:
    """The mistakes served so far, less those that the current model would make on the same events."""
    terms = rescored.hold_out_terms()
    if terms is None:
        return None
    quizzes, totals = rescored.evidence.quizzes, rescored.evidence.totals
    index: dict[str | None, int] = {name: number for number, name in enumerate(rescored.classes)}
    # The outcomes are: the current prediction is right; the served one is right and differs; neither is right.
    beliefs, losses = np.zeros((2, len(quizzes), 3))
    outcomes = np.full(len(quizzes), risk.UNANSWERED)
    for row, (quiz, now) in enumerate(zip(quizzes, rescored.predictions, strict=True)):
        served = quiz.stratum.prediction
        beliefs[row, 0] = rescored.probabilities[row, index[now]]
        if served != now:
            losses[row] = 1, -(served is not None), 0
            beliefs[row, 1] = rescored.probabilities[row, index[served]] if served in index else 0
        if quiz.label is not None:
            outcomes[row] = 0 if quiz.label == now else 1 if quiz.label == served else 2
    beliefs[:, 2] = (1 - beliefs.sum(axis=1)).clip(min=0)
    baseline = rescored.sample_expected_loss
    losses -= np.array([quiz.stratum.expected_loss - baseline for quiz in quizzes])[:, None]
    residual = risk.total_loss(risk.Quizzes(rescored.evidence.weights * terms[0], losses, beliefs, outcomes, terms[1]))
    return residual.scaled(1, totals.expected_loss - baseline * totals.events).clipped(-totals.events, totals.events)


def _mistakes(quizzes: Sequence[Quiz], predictions: Sequence[str | None]) -> Ints:
    pairs = zip(quizzes, predictions, strict=True)
    return np.array([risk.UNANSWERED if quiz.label is None else quiz.label != said for quiz, said in pairs], np.int64)


def _log_loss(probabilities: Floats) -> Floats:
    losses: Floats = -np.log(probabilities.clip(min=_LEAST_PROBABILITY))
    return losses


def _entropy(probabilities: Floats) -> Floats:
    entropy: Floats = (probabilities * _log_loss(probabilities)).sum(axis=1)
    return entropy
