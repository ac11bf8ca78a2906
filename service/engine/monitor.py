"""Tests the model as it learns: the quiz figures, the bound on pseudo-regret and the stopping rule."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from labelsieve.learners.risk import stopping
from labelsieve.learners.risk.quiz_estimators import Z
from labelsieve.logs import Log
from labelsieve.ops.status import Figures
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.engine.trainer import Trainer
from labelsieve.service.quizzes.classification import ClassFigures
from labelsieve.service.quizzes.evidence import Evidence, Rescored
from labelsieve.service.quizzes.regression import RegressionFigures
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.serving.scorer_reports import Lot, Scored
from labelsieve.service.storage.tables import Store

_LEAST_LABELS_PER_CHECKPOINT = 20
_MOST_PROBES = 16
"""Sampled events that get an exact width at a time, for the bound on pseudo-regret."""
_EVENTS_PER_PROBE = 16
_UNPROBED_SHARE = 0.03
"""The bound may lag by this share of the stream."""
_QUIZZES_TO_RESUME = 30
_RISE_TO_RESUME = 0.03
"""Without this allowance, one mistake would end the pause of a nearly perfect model."""

log = Log(__name__)


class MonitorBooks(msgspec.Struct):
    pseudo_regret_bound: float = 0.0
    unprobed_events: int = 0
    drifts: int = 0
    since: int = 0
    """Where the last drift was detected. Earlier quizzes say nothing about the current model."""
    checkpoints: list[stopping.Checkpoint] = []
    checkpoint_revision: int = 0
    unit: float = 1.0
    """Checkpoints hold risks in this unit, so that the rule does not depend on the scale of numeric labels."""
    settled_risk: float | None = None
    settled_at: int = 0


class ModelMonitor:
    def __init__(self, books: MonitorBooks, store: Store, strata: Strata, ledger: Ledger, trainer: Trainer) -> None:
        self._books, self._strata, self._ledger, self._trainer = books, strata, ledger, trainer
        self._guesses = store.table("guesses", dict[int, float])

    @property
    def settled(self) -> bool | None:
        """Whether more labels no longer help; None until there are enough checkpoints to tell."""
        books = self._books
        return books.settled_risk is not None if len(books.checkpoints) > stopping.WINDOW else None

    def probe(self, lot: Lot, sampled: Sequence[Scored], position: int) -> None:
        """Add these events to the bound on pseudo-regret, judged by those of them that were sampled."""
        books = self._books
        books.pseudo_regret_bound += lot.unpredicted
        books.unprobed_events += lot.events - lot.unpredicted
        due = books.unprobed_events >= max(_MOST_PROBES * _EVENTS_PER_PROBE, _UNPROBED_SHARE * position)
        if sampled and due and self._trainer.fitting.classes:
            probes = sampled[:: -(-len(sampled) // _MOST_PROBES)]
            bounds = self._trainer.sampler.excess_risk_bound(self._trainer.encode(each.event for each in probes))
            books.pseudo_regret_bound += float(bounds.mean()) * books.unprobed_events
            books.unprobed_events = 0

    def review(self, position: int, drifts: int, new_quizzes: bool) -> None:
        """Move the stopping rule on, after a step that may have brought labels."""
        books, revision = self._books, self._ledger.books.revision
        if drifts != books.drifts:
            books.drifts, books.since = drifts, position
            self._resume("drift")
        if books.settled_risk is not None:
            if new_quizzes and self._risk_has_risen(books.settled_risk):
                self._resume("risk has risen")
        elif revision - books.checkpoint_revision >= max(_LEAST_LABELS_PER_CHECKPOINT, revision // 10):
            books.checkpoint_revision = revision
            self._checkpoint()
            if stopping.has_settled(books.checkpoints):
                books.settled_risk, books.settled_at = stopping.moving_risk(books.checkpoints), position
                log.info("more labels no longer help", risk=books.settled_risk * books.unit)

    def figures(self) -> Figures:
        evidence = Evidence.gather(self._strata, self._ledger)
        if not evidence.quizzes:
            return Figures()
        figures = self._estimates().all(evidence, self._rescore(evidence), self._books.since)
        return replace(figures, answered_share=evidence.answered / len(self._strata.closed))

    def _estimates(self) -> ClassFigures | RegressionFigures:
        fitting = self._trainer.fitting
        return ClassFigures(fitting.classes) if fitting.task.has_classes else RegressionFigures()

    def _rescore(self, evidence: Evidence) -> Rescored | None:
        fitted = self._trainer.fitted()
        entries = [quiz.entry for quiz in evidence.quizzes if quiz.entry]
        rows = self._trainer.sampled
        untrained = [number for number, row in enumerate(rows) if not self._trained_on(row)]
        if fitted is None or not entries or not untrained:
            return None
        # A forgotten quiz has no event any more. It stays, as an unanswered one at the origin.
        x = np.zeros((len(evidence.quizzes), self._trainer.unlabelled.shape[1]), dtype=np.float32)
        x[[quiz.entry is not None for quiz in evidence.quizzes]] = self._trainer.vectors("quizzes", entries)
        sample = fitted.predict_encoded(self._trainer.unlabelled[untrained])
        return Rescored(evidence, fitted.predict_encoded(x), sample, [rows[number] for number in untrained])

    def _trained_on(self, row: Sampled) -> bool:
        entry = self._ledger.find(row.id, row.event)
        return entry is not None and entry.training_label is not None

    def _checkpoint(self) -> None:
        books, figures = self._books, self._estimates()
        rescored = self._rescore(Evidence.gather(self._strata, self._ledger))
        current = rescored and figures.current(rescored.newest(since=books.since))
        if not (rescored and current):
            return
        summaries = figures.summaries(rescored.sample.outputs).tolist()
        guesses = {row.arrival: guess for row, guess in zip(rescored.sampled, summaries, strict=True)}
        earlier, self._guesses[""] = self._guesses.get("", {}), guesses
        pairs = np.array([(earlier[arrival], guess) for arrival, guess in guesses.items() if arrival in earlier])
        changed = figures.changed(pairs[:, 0], pairs[:, 1], rescored) if len(pairs) else 1.0
        books.unit = figures.unit(rescored)
        estimate, low, high = current.scaled(1 / books.unit)
        checkpoint = stopping.Checkpoint(estimate, ((high - low) / (2 * Z)) ** 2, changed)
        books.checkpoints = [*books.checkpoints[-stopping.WINDOW :], checkpoint]

    def _risk_has_risen(self, settled_risk: float) -> bool:
        evidence = Evidence.gather(self._strata, self._ledger).newest(_QUIZZES_TO_RESUME, self._books.settled_at)
        recent = self._estimates().of_predictions(evidence)
        return recent is not None and recent.low / self._books.unit > settled_risk + _RISE_TO_RESUME

    def _resume(self, cause: str) -> None:
        books = self._books
        if books.settled_risk is not None:
            log.info("more labels may help again", cause=cause)
        books.settled_risk = None
        books.checkpoints = [checkpoint._replace(changed=1.0) for checkpoint in books.checkpoints]
