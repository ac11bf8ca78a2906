"""Brings the quizzes, the sample and the current model together."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from labelsieve.learners.interface import Matrix
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.bookkeeping.uniform_sample import UniformSample
from labelsieve.service.quizzes.classification import ClassFigures
from labelsieve.service.quizzes.contrast import Revisited
from labelsieve.service.quizzes.evidence import Evidence
from labelsieve.service.quizzes.figures import TaskFigures
from labelsieve.service.quizzes.opinions import Opinions
from labelsieve.service.quizzes.regression import RegressionFigures
from labelsieve.service.quizzes.rescored import Rescored, Retained, horizon_of, sample_weights
from labelsieve.service.quizzes.revisits import Revisits
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.settings import Settings
from labelsieve.service.training.trainer import Trainer


@dataclass
class QuizRecords:
    settings: Settings
    strata: Strata
    revisits: Revisits
    ledger: Ledger
    sample: UniformSample
    trainer: Trainer
    _opinions: defaultdict[str, Opinions] = field(default_factory=lambda: defaultdict(Opinions))

    def evidence(self, only_people: bool = False) -> Evidence:
        """Until a person has answered a request, a machine's answers are better than none."""
        has_machine = any(source == "machine" for _, source in self.ledger.voters)
        has_people = self.ledger.answered_by_people > 0 and not self.settings.machine_alone
        return Evidence.gather(self.strata, self.ledger, only_people or has_people or not has_machine)

    def estimates(self) -> TaskFigures:
        fitting = self.trainer.fitting
        kind = ClassFigures if fitting.task.has_classes else RegressionFigures
        return kind(self.settings, fitting.classes, self.ledger.judged, self.strata.books)

    def retained(self) -> Retained | None:
        fitted, rows = self.trainer.fitted(), self.sample.retained()
        if fitted is None or not rows:
            return None
        weights = sample_weights(np.array([row.position for row in rows]), self.strata.open.end)
        entries = [self.ledger.find(row.id, row.event) for row in rows]
        now = self._opinions["sample"].of(
            fitted, [row.arrival for row in rows], lambda: self.trainer.sample_vectors(rows)
        )
        return Retained(rows, entries, weights, now)

    def rescore(self, evidence: Evidence, retained: Retained | None) -> Rescored | None:
        entries = [quiz.entry for quiz in evidence.quizzes if quiz.entry]
        fitted = self.trainer.fitted()
        if not (entries and fitted and retained and retained.untrained.any()):
            return None

        def inputs() -> Matrix:
            # A forgotten quiz has no event any more. It stays, as an unanswered one at the origin.
            x = np.zeros((len(evidence.quizzes), self.trainer.unlabelled.shape[1]), dtype=np.float32)
            x[[quiz.entry is not None for quiz in evidence.quizzes]] = self.trainer.vectors("quizzes", entries)
            return x

        now = self._opinions["quizzes"].of(
            fitted, [quiz.entry and quiz.entry.serial for quiz in evidence.quizzes], inputs
        )
        return Rescored(evidence, now, retained, horizon_of(retained.positions, evidence.quizzes))

    def revisited(self, with_awaited: bool = False) -> Revisited | None:
        fitted, asked = self.trainer.fitted(), self.revisits.entries()
        while asked and not with_awaited and self.ledger.is_open(asked[-1][1]):
            asked.pop()
        if fitted is None or not asked:
            return None
        rows, entries = map(list, zip(*asked, strict=True))
        serials = [entry.serial for entry in entries]
        now = self._opinions["revisits"].of(fitted, serials, lambda: self.trainer.vectors("revisits", entries))
        return Revisited(entries, self.revisits.chances(rows), now)
