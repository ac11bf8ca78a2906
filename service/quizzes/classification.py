"""The figures of a classification stream."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.paired import Pairs
from labelsieve.ops.status import BaselineFigures, Figures
from labelsieve.service.quizzes.contrast import Served
from labelsieve.service.quizzes.evidence import RECENT_QUIZZES, Evidence, mistakes
from labelsieve.service.quizzes.figures import Labels, TaskFigures, allowing_for_change
from labelsieve.service.quizzes.hindsight import Hindsight, hindsight
from labelsieve.service.quizzes.machine import machine_accuracy, machine_control
from labelsieve.service.quizzes.per_class import Confusion
from labelsieve.service.quizzes.rescored import Rescored
from labelsieve.service.quizzes.strata import Drawn
from labelsieve.service.serving.remarks import Guess, Tally
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.pairs import class_pairs
from labelsieve.streams.decoding.class_labels import class_keys

_ROUND = 25
"""Consecutive quizzes that count as one of the paper's rounds."""
_LEAST_PROBABILITY = 1e-3
"""Cross-entropy is capped, or one label of a class that the model has not seen would make it infinite."""


class ClassFigures(TaskFigures):
    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}

    @cached_property
    def _key(self) -> Callable[[object], str]:
        return cache(class_keys(self.settings.labels))

    def own(self, evidence: Evidence, rescored: Rescored | None, newest: Rescored | None) -> Figures:
        figures = Figures(
            served=self.served(evidence, rescored),
            target=_error_among(evidence, lambda drawn: drawn.on_target),
            auto=_error_among(evidence, lambda drawn: drawn.remarks.auto),
            recent_auto=_error_among(evidence.newest(RECENT_QUIZZES), lambda drawn: drawn.remarks.auto),
            cross_entropy=newest and allowing_for_change(self._cross_entropy, newest),
        )
        if not evidence.answered:
            return figures
        names, confusion = self._names(evidence), self._confusion(self.books.tallies, evidence, _our_guess, str)
        precision, recall = (_by_class(names, each, str) for each in (confusion.precision, confusion.recall))
        costs = self._costs(names, str)
        figures = replace(figures, machine_accuracy=machine_accuracy(evidence))
        return replace(figures, precision=precision, recall=recall, cost=confusion.cost(costs) if costs else None)

    def served(self, evidence: Evidence, rescored: Rescored | None = None) -> Interval | None:
        """The share of served predictions that were wrong, null ones included."""
        if not evidence.answered:
            return None
        totals, quizzes, weights = evidence.totals, evidence.quizzes, evidence.weights_of_the_unknown
        expected = np.array([quiz.drawn.expected_loss for quiz in quizzes])
        outcomes = mistakes(quizzes, [quiz.drawn.prediction for quiz in quizzes])
        later = self._second_opinion(rescored, weights, outcomes) if rescored else Hindsight()
        beliefs = (expected + later.beliefs).clip(0, 1)
        terms = risk.zero_one(weights * later.factors, beliefs, outcomes, later.inflation)._replace(
            losses=np.array([0, 1]) - (expected + later.controls)[:, None], control_variance=later.variance
        )
        residual = risk.total_loss(terms) if weights.any() else Interval(0.0, -totals.events, totals.events)
        known = totals.expected_loss + later.total + sum(stratum.known_residual for stratum in evidence.strata)
        wrong = [entry.verdict != entry.prediction for entry in evidence.among(self.judged)]
        least, most = totals.unpredicted + sum(wrong), totals.events - wrong.count(False)
        beyond = residual.scaled(1, known - least).clipped(0, most - least)
        beyond = risk.after_few(beyond, int(np.count_nonzero(weights * (outcomes == 1))))
        return beyond.scaled(1 / totals.events, least / totals.events).clipped(0, 1)

    def of_predictions(self, evidence: Evidence, rescored: Rescored | None = None) -> Interval | None:
        served = self.served(evidence, rescored)
        if served is None or not any(quiz.drawn.prediction and quiz.label for quiz in evidence.quizzes):
            return None
        totals = evidence.totals
        made = totals.events - totals.unpredicted
        return served.scaled(totals.events / made, -totals.unpredicted / made).clipped(0, 1)

    def current(self, rescored: Rescored) -> Interval | None:
        if (terms := _integrated_terms(rescored)) is None:
            return None
        outcomes = mistakes(rescored.evidence.quizzes, rescored.quizzes.values)
        expected, believed = rescored.expected_losses()
        quizzes = risk.zero_one(terms[0], expected, outcomes, terms[1])
        residual = risk.total_loss(quizzes._replace(control_variance=believed.var() / len(believed)))
        return risk.after_few(
            residual.scaled(1, believed.mean()).clipped(0, 1), int(np.count_nonzero(terms[0] * (outcomes == 1)))
        )

    def of_baseline(self, evidence: Evidence) -> BaselineFigures:
        if not evidence.answered:
            return BaselineFigures()
        names, key = self._names(evidence), self._key
        confusion = self._confusion(self.books.baseline_tallies, evidence, self._baseline_guess, key)
        precision, recall = (_by_class(names, each, key) for each in (confusion.precision, confusion.recall))
        costs = self._costs(names, key)
        return BaselineFigures(confusion.error(), precision, recall, confusion.cost(costs) if costs else None)

    def pairs(self, first: Labels, now: Predictions, labels: Labels) -> Pairs:
        said, truth = self._coded(first, labels)
        return class_pairs(said, now.chance_of(said), now.chosen, 1 - now.expected_loss, truth)

    def baseline_pairs(self, served: Sequence[Served], labels: Labels) -> Pairs:
        given = [each.remarks.baseline for each in served], [each.prediction for each in served]
        theirs, ours, truth = self._coded(*given, labels)
        chances = np.array([(each.remarks.baseline_chance, 1 - each.expected_loss) for each in served]).reshape(-1, 2)
        return class_pairs(
            np.where((theirs >= 0) & (ours >= 0), theirs, ours), chances[:, 0], ours, chances[:, 1], truth
        )

    def unit(self, rescored: Rescored) -> float:
        return 1.0

    def changed(self, before: Floats, after: Floats, rescored: Rescored) -> float:
        return float((before != after).mean())

    def summaries(self, outputs: Floats) -> Floats:
        classes: Floats = outputs.argmax(axis=1).astype(np.float64)
        return classes

    def _second_opinion(self, rescored: Rescored, weights: Floats, mistakes: Ints) -> Hindsight:
        """A model that a machine has taught knows too much about the sample to serve as one."""
        if not self.settings.machine.budget:
            return hindsight(rescored, self._index, weights, mistakes)
        return machine_control(rescored, weights, mistakes) if rescored.evidence.by_people else Hindsight()

    def _coded(self, *columns: Labels) -> list[Ints]:
        """The model's classes by their places, any others after them, and -1 for None."""
        codes = {self._key(name): number for name, number in self._index.items()}
        return [
            np.array(
                [-1 if each is None else codes.setdefault(self._key(each), len(codes)) for each in column], np.int64
            )
            for column in columns
        ]

    def _names(self, evidence: Evidence) -> list[str]:
        """Only classes that have been labelled or predicted: a baseline's field may hold anything."""
        labels = [quiz.label for quiz in evidence.quizzes] + [entry.verdict for entry in self.judged]
        return sorted({*self.classes, *(label for label in labels if isinstance(label, str))})

    def _costs(self, names: Sequence[str], key: Callable[[str], str]) -> dict[str, float]:
        """With the costly classes that have not been seen yet, since they too may be being missed."""
        decisions, seen = self.settings.decisions, set(map(self._key, names))
        names = [*names, *(name for name in decisions.costs if self._key(name) not in seen)]
        return dict(zip(map(key, names), decisions.costs_of(names), strict=True)) if decisions.costs else {}

    def _confusion(
        self,
        tallies: Mapping[str, Tally],
        evidence: Evidence,
        guess_of: Callable[[Served], Guess | None],
        key: Callable[[object], str],
    ) -> Confusion:
        guesses = ((guess_of(entry), entry) for entry in self.judged if entry.position is not None)
        learned = [(guess, key(entry.verdict)) for guess, entry in guesses if guess]
        asked = [(guess_of(quiz.drawn), quiz.label and key(quiz.label)) for quiz in evidence.quizzes]
        weights = evidence.weights * [not quiz.known_anyway for quiz in evidence.quizzes]
        return Confusion(tallies, learned, asked, weights * self.books.open.end / len(evidence.span))

    def _baseline_guess(self, served: Served) -> Guess | None:
        remarks, ours = served.remarks, served.prediction and self._key(served.prediction)
        if not isinstance(said := remarks.baseline, str):
            return None
        if isinstance(ours, str) and ours != said:
            return Guess(said, remarks.baseline_chance, ours, 1 - served.expected_loss)
        return Guess(said, remarks.baseline_chance, remarks.rival and self._key(remarks.rival), remarks.rival_chance)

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
        return residual.scaled(1, _entropy(rescored.sample.now.outputs).mean()).clipped(0, -np.log(_LEAST_PROBABILITY))


def _our_guess(served: Served) -> Guess | None:
    said, remarks = served.prediction, served.remarks
    return Guess(said, 1 - served.expected_loss, remarks.rival, remarks.rival_chance) if isinstance(said, str) else None


def _by_class(
    names: Iterable[str], figure: Callable[[str], Interval | None], key: Callable[[str], str]
) -> dict[str, Interval]:
    return {name: interval for name in names if (interval := figure(key(name)))}


def _integrated_terms(rescored: Rescored) -> tuple[Floats, Floats] | None:
    """The held-out quizzes' weights in the integrated estimate, and their variance factors."""
    if (terms := rescored.evidence.hold_out_terms()) is None:
        return None
    expected, count = rescored.quizzes.expected_loss, len(rescored.evidence.quizzes)
    variances = expected * (1 - expected) + 1e-6
    rounds = np.arange(count) * max(count // _ROUND, 1) // count
    # Half of each variance is the common one, so a round is not favoured much for holding easy events by chance.
    return terms[0] * risk.integrate_rounds(rescored.evidence.weights, variances + variances.mean(), rounds), terms[1]


def _error_among(evidence: Evidence, belongs: Callable[[Drawn], bool]) -> Interval | None:
    """The share of mistakes among some of the predictions."""
    inside = np.array([belongs(quiz.drawn) and quiz.drawn.prediction is not None for quiz in evidence.quizzes])
    if not inside.any():
        return None
    outcomes = mistakes(evidence.quizzes, [quiz.drawn.prediction for quiz in evidence.quizzes])[inside]
    weights = evidence.weights[inside]
    unknown = weights[outcomes == risk.UNANSWERED]
    return risk.proportion(weights[outcomes == 1], weights[outcomes == 0], unknown, unknown)


def _log_loss(probabilities: Floats) -> Floats:
    losses: Floats = -np.log(probabilities.clip(min=_LEAST_PROBABILITY))
    return losses


def _entropy(probabilities: Floats) -> Floats:
    entropy: Floats = (probabilities * _log_loss(probabilities)).sum(axis=1)
    return entropy
