"""Tests the model as it learns: the quiz figures, the bound on pseudo-regret and the stopping rule."""

from dataclasses import replace

import msgspec
import numpy as np

from labelsieve.learners.risk import stopping
from labelsieve.learners.risk.quiz_estimators import Z
from labelsieve.logs import Log
from labelsieve.ops.status import Figures
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.engine.records import QuizRecords
from labelsieve.service.quizzes.hindsight import pseudo_regret_bound
from labelsieve.service.quizzes.machine import fitting_temper
from labelsieve.service.storage.tables import Store

_LEAST_LABELS_PER_CHECKPOINT = 20
_QUIZZES_TO_RESUME, _QUIZZES_TO_TEMPER = 30, 400
_RISE_TO_RESUME = 0.03
"""Without this allowance, one mistake would end the pause of a nearly perfect model."""

log = Log(__name__)


class MonitorBooks(msgspec.Struct):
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
    def __init__(self, books: MonitorBooks, store: Store, records: QuizRecords) -> None:
        self._books, self._records, self._ledger, self._trainer = books, records, records.ledger, records.trainer
        self._guesses = store.table("guesses", dict[int, float])

    @property
    def settled(self) -> bool | None:
        """Whether more labels no longer help; None until there are enough checkpoints to tell."""
        books = self._books
        return books.settled_risk is not None if len(books.checkpoints) > stopping.WINDOW else None

    def review(self, position: int, drifts: int, new_quizzes: bool) -> None:
        """Move the stopping rule on, after a step that may have brought labels."""
        books, revision = self._books, self._ledger.books.revision
        if new_quizzes:
            self._recalibrate()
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

    def figures(self) -> tuple[Figures, float | None]:
        """With the bound on pseudo-regret, which needs no quiz."""
        records = self._records
        evidence, retained = records.evidence(), records.retained()
        bound = retained and pseudo_regret_bound(retained, records.trainer.fitting.classes)
        if not evidence.quizzes:
            return Figures(), bound
        rescored = records.rescore(evidence, retained)
        figures = records.estimates().all(evidence, rescored, rescored and records.revisited(), self._books.since)
        against = "people" if evidence.by_people else "machine"
        newest = rescored.newest(since=self._books.since).evidence.quizzes if rescored else ()
        tests = sum(quiz.label is not None and quiz.entry is not None and quiz.entry.held_out for quiz in newest)
        drawn = sum(len(stratum.quizzes) for stratum in records.strata.closed)
        return replace(
            figures,
            answered_share=evidence.answered / drawn,
            against=against,
            quizzes=evidence.answered,
            held_out_quizzes=tests,
        ), bound

    def _recalibrate(self) -> None:
        """Where a machine's labels outnumber those of people, the confidence is checked against people's quizzes."""
        ledger, records, fitted = self._ledger, self._records, self._trainer.fitted()
        by_machine = sum(count for (_, source), count in ledger.voters.items() if source == "machine")
        if 2 * by_machine <= ledger.voters.total() or not (evidence := records.evidence()).by_people:
            self._trainer.temper(1.0)
        elif fitted and len(fitted.classes) > 1:
            index = {name: number for number, name in enumerate(fitted.classes)}
            evidence = evidence.newest(_QUIZZES_TO_TEMPER, self._books.since)
            terms, entries, classes, weights = evidence.hold_out_terms(), list[Entry](), list[int](), list[float]()
            for quiz, survival in zip(evidence.quizzes, terms[0], strict=True) if terms else ():
                if survival and quiz.entry and (number := index.get(str(quiz.label))) is not None:
                    entries.append(quiz.entry)
                    classes.append(number)
                    weights.append(survival)
            if entries:
                outputs = replace(fitted, temper=1.0).predict_encoded(self._trainer.vectors("tests", entries)).outputs
                self._trainer.temper(fitting_temper(outputs, np.array(classes), np.array(weights) / np.mean(weights)))

    def _checkpoint(self) -> None:
        books, figures, evidence = self._books, self._records.estimates(), self._records.evidence()
        rescored = self._records.rescore(evidence, self._records.retained()) if evidence.answered else None
        current = rescored and figures.current(rescored.newest(since=books.since))
        if not (rescored and current):
            return
        sample = rescored.sample
        summaries = figures.summaries(sample.now.outputs).tolist()
        guesses = {row.arrival: guess for row, guess in zip(sample.rows, summaries, strict=True)}
        earlier, self._guesses[""] = self._guesses.get("", {}), guesses
        pairs = np.array([(earlier[arrival], guess) for arrival, guess in guesses.items() if arrival in earlier])
        changed = figures.changed(pairs[:, 0], pairs[:, 1], rescored) if len(pairs) else 1.0
        books.unit = figures.unit(rescored)
        estimate, low, high = current.scaled(1 / books.unit)
        checkpoint = stopping.Checkpoint(estimate, ((high - low) / (2 * Z)) ** 2, changed)
        books.checkpoints = [*books.checkpoints[-stopping.WINDOW :], checkpoint]

    def _risk_has_risen(self, settled_risk: float) -> bool:
        evidence = self._records.evidence().newest(_QUIZZES_TO_RESUME, self._books.settled_at)
        recent = self._records.estimates().of_predictions(evidence)
        return recent is not None and recent.low / self._books.unit > settled_risk + _RISE_TO_RESUME

    def _resume(self, cause: str) -> None:
        books = self._books
        if books.settled_risk is not None:
            log.info("more labels may help again", cause=cause)
        books.settled_risk = None
        books.checkpoints = [checkpoint._replace(changed=1.0) for checkpoint in books.checkpoints]
