"""Tests the model as it learns: the quiz figures, the bound on pseudo-regret and the stopping rule."""

from collections.abc import Sequence

import msgspec
import numpy as np
import structlog

from labelsieve.learners import stopping
from labelsieve.learners.risk import Z
from labelsieve.ops.status import Figures
from labelsieve.service import figures
from labelsieve.service.figures import Evidence, Rescored
from labelsieve.service.ledger import Ledger
from labelsieve.service.reports import Lot, Scored
from labelsieve.service.sample import Sample
from labelsieve.service.saved import Store
from labelsieve.service.strata import Strata
from labelsieve.service.trainer import Trainer

_LEAST_LABELS_PER_CHECKPOINT = 20
_MOST_PROBES = 16
"""Sampled events that get an exact width at a time, for the bound on pseudo-regret."""
_EVENTS_PER_PROBE = 16
_QUIZZES_TO_RESUME = 30
_RISE_TO_RESUME = 0.03
"""Without this allowance, one mistake would end the pause of a nearly perfect model."""

log = structlog.get_logger()


class ExaminerBooks(msgspec.Struct):
    pseudo_regret_bound: float = 0.0
    unprobed_events: int = 0
    drifts: int = 0
    since: int = 0
    """Where the last drift was detected. Earlier quizzes say nothing about the current model."""
    checkpoints: list[stopping.Checkpoint] = []
    checkpoint_revision: int = 0
    settled_risk: float | None = None
    settled_at: int = 0


class Examiner:
    def __init__(
        self, books: ExaminerBooks, store: Store, strata: Strata, ledger: Ledger, sample: Sample, trainer: Trainer
    ) -> None:
        self._books = books
        self._strata = strata
        self._ledger = ledger
        self._sample = sample
        self._trainer = trainer
        self._guesses = store.table("guesses", dict[int, int])

    @property
    def settled(self) -> bool | None:
        """Whether more labels no longer help; None until there are enough checkpoints to tell."""
        books = self._books
        return books.settled_risk is not None if len(books.checkpoints) > stopping.WINDOW else None

    def probe(self, lot: Lot, sampled: Sequence[Scored]) -> None:
        """Add these events to the bound on pseudo-regret, judged by those of them that were sampled."""
        books = self._books
        books.pseudo_regret_bound += lot.unpredicted
        books.unprobed_events += lot.events - lot.unpredicted
        if sampled and books.unprobed_events >= _MOST_PROBES * _EVENTS_PER_PROBE and self._trainer.classes:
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
                log.info("more labels no longer help", risk=round(books.settled_risk, 4))

    def figures(self) -> Figures:
        evidence = Evidence.gather(self._strata, self._ledger)
        if not evidence.quizzes:
            return Figures()
        rescored = self._rescore(evidence)
        current = rescored and figures.current_risk(rescored.newest(self._books.since))
        precision, recall = figures.per_class(evidence)
        return Figures(
            served=figures.served_risk(evidence),
            recent=figures.served_risk(evidence.newest(figures.RECENT_QUIZZES)),
            current=current[0] if current else None,
            cross_entropy=current[1] if current else None,
            regret=figures.regret(rescored) if rescored else None,
            precision=precision,
            recall=recall,
            answered_share=evidence.answered / len(self._strata.closed),
        )

    def _rescore(self, evidence: Evidence) -> Rescored | None:
        classifier = self._trainer.classifier()
        entries = [quiz.entry for quiz in evidence.quizzes if quiz.entry]
        sampled = (self._ledger.get(row.id) for row in self._sample.rows())
        untrained = np.array([entry is None or entry.training_label is None for entry in sampled], dtype=np.bool_)
        if classifier is None or not entries or not untrained.any():
            return None
        score = classifier.predictor.score
        probabilities = np.full((len(evidence.quizzes), len(classifier.classes)), 1 / len(classifier.classes))
        with_event = [quiz.entry is not None for quiz in evidence.quizzes]
        probabilities[with_event] = score(self._trainer.vectors("quizzes", entries)).probabilities
        sample_probabilities = score(self._trainer.unlabelled).probabilities[untrained].astype(np.float64)
        return Rescored(evidence, classifier.classes, probabilities.clip(0, 1), sample_probabilities)

    def _checkpoint(self) -> None:
        rescored = self._rescore(Evidence.gather(self._strata, self._ledger))
        current = rescored and figures.current_risk(rescored.newest(self._books.since))
        classifier = self._trainer.classifier()
        if not current or not classifier:
            return
        predicted = classifier.predictor.score(self._trainer.unlabelled).probabilities.argmax(axis=1).tolist()
        guesses = {row.arrival: guess for row, guess in zip(self._sample.rows(), predicted, strict=True)}
        earlier, self._guesses[""] = self._guesses.get("", {}), guesses
        changed = [guesses[arrival] != earlier[arrival] for arrival in guesses.keys() & earlier.keys()]
        estimate, low, high = current[0]
        checkpoint = stopping.Checkpoint(estimate, ((high - low) / (2 * Z)) ** 2, float(np.mean(changed or [1])))
        self._books.checkpoints = [*self._books.checkpoints[-stopping.WINDOW :], checkpoint]

    def _risk_has_risen(self, settled_risk: float) -> bool:
        evidence = Evidence.gather(self._strata, self._ledger).newest(_QUIZZES_TO_RESUME, self._books.settled_at)
        recent = figures.served_risk(evidence)
        return recent is not None and recent.low > settled_risk + _RISE_TO_RESUME

    def _resume(self, cause: str) -> None:
        books = self._books
        if books.settled_risk is not None:
            log.info("more labels may help again", cause=cause)
        books.settled_risk = None
        books.checkpoints = [checkpoint._replace(changed=1.0) for checkpoint in books.checkpoints]
