"""The quizzes, their answers, and the current model's view of them: what the published figures are made from."""

from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.service.bookkeeping.ledger import Entry, Ledger
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.strata import Strata, Stratum
from labelsieve.service.serving.scorer_reports import Lot
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.messages import Value

RECENT_QUIZZES = 100
_CURRENT_QUIZZES = 1000
"""The current model is tested on at most this many of the newest quizzes."""


class Quiz(NamedTuple):
    stratum: Stratum
    entry: Entry | None

    @property
    def label(self) -> Value | None:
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
    def gather(cls, strata: Strata, ledger: Ledger) -> Evidence:
        """Stops at the last quiz that is settled. An open one before that was passed over, and counts as unanswered."""
        quizzes = [Quiz(stratum, ledger.get(stratum.quiz_id)) for stratum in strata.closed]
        while quizzes and quizzes[-1].stratum.quiz_id in ledger.open:
            quizzes.pop()
        return cls(quizzes, [strata.open] if len(quizzes) == len(strata.closed) else [])

    def newest(self, count: int, since: int = 0) -> Evidence:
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
        stretch = self.totals.events / sum(quiz.stratum.lot.events for quiz in self.quizzes)
        return np.array([quiz.stratum.weight * stretch for quiz in self.quizzes])


class Rescored(NamedTuple):
    """What the current model predicts for the quizzes, and for sampled events that it was not trained on."""

    evidence: Evidence
    quizzes: Predictions
    sample: Predictions
    sampled: list[Sampled]

    def newest(self, count: int = _CURRENT_QUIZZES, since: int = 0) -> Rescored:
        evidence = self.evidence.newest(count, since)
        first = len(self.evidence.quizzes) - len(evidence.quizzes)
        return self._replace(evidence=evidence, quizzes=Predictions._make(column[first:] for column in self.quizzes))

    def hold_out_terms(self) -> tuple[Floats, Floats] | None:
        """Each quiz's weight for surviving feedback, and its variance factor. None without a held-out answer."""
        factors, inflation = np.ones((2, len(self.evidence.quizzes)))
        tested = False
        for row, (_, entry) in enumerate(self.evidence.quizzes):
            if entry and entry.label is not None:
                kept = risk.hold_out_probability(entry.wrong, entry.width)
                factors[row] = entry.held_out / kept
                inflation[row] = kept / risk.hold_out_probability(True, entry.width)
                tested |= entry.held_out
        return (factors, inflation) if tested else None
