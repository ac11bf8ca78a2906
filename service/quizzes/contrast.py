"""Regret, and the like for a baseline: what other predictions lose against the current model's on the same events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.paired import Pairs, Tested, surprise
from labelsieve.learners.risk.quiz_estimators import Z
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.rescored import Rescored
from labelsieve.service.quizzes.strata import Drawn
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.messages import Value

Served = Drawn | Sampled | Entry
Pairing = Callable[[Sequence[Served], Predictions, Sequence[Value | None]], Pairs]
"""From what was served, what the current model predicts, and the labels."""


class Revisited(NamedTuple):
    entries: list[Entry]
    chances: Floats
    now: Predictions


@dataclass
class Contrast:
    """The model's belief is summed over the sample, and held-out quizzes say how far off that is."""

    rescored: Rescored
    pairing: Pairing
    revisited: Revisited | None = None
    trusts_the_model: bool = False
    """To judge its own past, but not a rival."""

    def total(self) -> Interval | None:
        return found[0] if (found := self._summed(0)) else None

    def mean(self, start: int) -> Interval | None:
        """For each event from about this position on. Sampled events are placed only by lot, so lots count whole."""
        return found[0].scaled(1 / found[1]) if (found := self._summed(start)) else None

    def _summed(self, start: int) -> tuple[Interval, float] | None:
        """With the number of events that it is over."""
        evidence, horizon = self.rescored.evidence, self.rescored.horizon
        if (terms := evidence.hold_out_terms()) is None:
            return None
        quizzes, (survival, inflation) = evidence.quizzes, terms
        asked = self.pairing([each.drawn for each in quizzes], self.rescored.quizzes, [each.label for each in quizzes])
        ends = np.array([quiz.stratum.end for quiz in quizzes])
        weights = np.array([quiz.weight for quiz in quizzes]) * survival * (ends > start)
        sample = self.rescored.retained.take(self.rescored.retained.positions >= max(start, horizon))
        labels = list(map(evidence.label_of, sample.entries))
        # Where the sample is thin, the quizzes take its place.
        rows = Pairs.joined([self.pairing(sample.rows, sample.now, labels), asked])
        row_weights = np.append(sample.weights, weights * (ends <= horizon))
        if not (events := float(row_weights.sum())):
            return None
        unknown = np.isnan(rows.known)
        values = np.where(unknown, rows.mean, rows.known)
        believed, spread = row_weights @ values, (row_weights * unknown) @ rows.spread
        # Two more disagreements, since a sample that holds none does not prove that there is none.
        unseen = rows.spread.max(initial=0.0) or float(bool(rows.chances.size))
        squares = (values - believed / events) ** 2 + 2 * unseen**2 / np.count_nonzero(row_weights)
        variance = (row_weights * (row_weights - 1)).clip(min=0) @ squares

        groups = [Tested(asked, weights * (ends > horizon), inflation), *self._revisits(max(start, horizon))]
        found = surprise(groups, spread, variance)
        if self.trusts_the_model:
            found = _shrunk(found).hull(Interval(0, -1, 1).scaled(Z * variance**0.5))
        found = found.scaled(1, believed)
        if not rows.chances.size:
            return found, events
        certain, reach = (row_weights * ~unknown) @ values, spread + 2.5 * variance**0.5
        return found.clipped(certain - reach, certain + reach), events

    def _revisits(self, start: int) -> list[Tested]:
        if self.revisited is None:
            return []
        entries, chances, now = self.revisited
        pairs = self.pairing(entries, now, list(map(self.rescored.evidence.label_of, entries)))
        # A chance is missing only where stored state has been damaged.
        counted = np.array([(entry.place or 0) >= start for entry in entries]) & (chances > 0)
        return [Tested(pairs, counted / np.where(counted, chances, 1.0), np.ones(len(entries)))]


def _shrunk(correction: Interval) -> Interval:
    """A correction within one standard error is mostly noise (James and Stein)."""
    estimate, low, high = correction
    error = (estimate - low if estimate > 0 else high - estimate) / Z
    return Interval(estimate - error**2 / estimate if abs(estimate) > error else 0.0, low, high)
