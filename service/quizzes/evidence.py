"""The quizzes and their answers: what the published figures are made from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk import quiz_estimators as risk
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.quizzes.strata import Drawn, Strata, Stratum
from labelsieve.service.serving.scorer_reports import Lot
from labelsieve.streams.messages import Value

RECENT_QUIZZES = 100


class Quiz(NamedTuple):
    drawn: Drawn
    entry: Entry | None
    stratum: Stratum
    weight: float
    """The events of its stratum that it stands for."""
    label: Value | None

    @property
    def known_anyway(self) -> bool:
        """Whether it was also an answered learning request, whose loss counts without a weight."""
        return self.entry is not None and self.entry.verdict is not None and self.stratum.holds(self.entry.position)


class Evidence(NamedTuple):
    """The part of the stream that the figures speak of."""

    quizzes: list[Quiz]
    strata: list[Stratum]
    """With the open one, unless answers are awaited before it."""
    by_people: bool = True
    """Otherwise a machine's answers stand in for the truth."""

    @classmethod
    def gather(cls, strata: Strata, ledger: Ledger, by_people: bool) -> Evidence:
        """Stops at the last quiz that is settled. An open one before that was passed over, and counts as unanswered."""
        closed, quizzes, label_of = strata.closed.copy(), [], cls([], [], by_people).label_of
        awaited = ledger.people.open | ({} if by_people else ledger.machine.open | ledger.machine.wanted)
        awaited = {name: entry for name, entry in awaited.items() if label_of(entry) is None}
        while closed and all(drawn.quiz_id in awaited for drawn in closed[-1].quizzes):
            closed.pop()
        for stratum in closed:
            settled = stratum.quizzes
            while len(settled) > 1 and settled[-1].quiz_id in awaited:
                settled.pop()
            for drawn in settled:
                entry = ledger.get(drawn.quiz_id)
                quizzes.append(Quiz(drawn, entry, stratum, drawn.weight / len(settled), label_of(entry)))
        return cls(quizzes, [*closed, strata.open] if len(closed) == len(strata.closed) else closed, by_people)

    def label_of(self, entry: Entry | None) -> Value | None:
        return None if entry is None else entry.verdict if self.by_people else entry.machine_label

    def newest(self, count: int, since: int = 0) -> Evidence:
        """Whole strata, with at least `count` quizzes if there are as many from the position `since` on."""
        start = max(self.quizzes[-count:][0].stratum.start, since) if self.quizzes else since
        quizzes = [quiz for quiz in self.quizzes if quiz.stratum.start >= start]
        return Evidence(quizzes, [stratum for stratum in self.strata if stratum.start >= start], self.by_people)

    @property
    def answered(self) -> int:
        return sum(quiz.label is not None for quiz in self.quizzes)

    @property
    def totals(self) -> Lot:
        return Lot.total(stratum.lot for stratum in self.strata)

    @property
    def span(self) -> range:
        """Its positions in the stream."""
        return range(self.strata[0].start, self.strata[-1].end) if self.strata else range(0)

    @property
    def weights(self) -> Floats:
        """The events that each quiz stands for. The open stratum has no quiz yet, so all of them share it."""
        stretch = len(self.span) / (self.quizzes[-1].stratum.end - self.span.start)
        return stretch * np.array([quiz.weight for quiz in self.quizzes])

    @property
    def weights_of_the_unknown(self) -> Floats:
        """For the predictions whose loss is not known from a learning request."""
        counted = [quiz.drawn.prediction is not None and not quiz.known_anyway for quiz in self.quizzes]
        return self.weights * np.array(counted)

    def among(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those whose events are known to lie in its span."""
        span = self.span
        return [entry for entry in entries if entry.place is not None and entry.place in span]

    def hold_out_terms(self) -> tuple[Floats, Floats] | None:
        """Each quiz's weight for surviving feedback, and its variance factor. None without a held-out answer."""
        factors, inflation = np.ones((2, len(self.quizzes)))
        tested = False
        for row, (_, entry, *_, label) in enumerate(self.quizzes):
            if entry and label is not None:
                kept = 1 if entry.awaits_people else risk.hold_out_probability(entry.wrong, entry.width)
                factors[row] = entry.held_out / kept
                inflation[row] = kept / risk.hold_out_probability(True, entry.width)
                tested |= entry.held_out
        return (factors, inflation) if tested else None


def mistakes(quizzes: Sequence[Quiz], predictions: Sequence[Value | None]) -> Ints:
    pairs = zip(quizzes, predictions, strict=True)
    return np.array([risk.UNANSWERED if quiz.label is None else quiz.label != said for quiz, said in pairs], np.int64)
