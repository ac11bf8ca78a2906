"""The current model's view of past events: the quizzes, and the sample that stands for all the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Ints
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.evidence import Evidence, Quiz
from labelsieve.service.tasks.base import Predictions

_ROWS_PER_BLOCK = 32
_CURRENT_QUIZZES = 1000
"""The current model is tested on about this many of the newest quizzes."""
_LEAST_ROWS = 200


class Retained(NamedTuple):
    """Sampled events, oldest first."""

    rows: list[Sampled]
    entries: list[Entry | None]
    weights: Floats
    """The events that each stands for."""
    now: Predictions

    @property
    def positions(self) -> Ints:
        return np.array([row.position for row in self.rows], np.int64)

    @property
    def untrained(self) -> NDArray[np.bool_]:
        return np.array([entry is None or entry.training_label is None for entry in self.entries], np.bool_)

    def take(self, chosen: NDArray[np.bool_]) -> Retained:
        at = np.flatnonzero(chosen)
        return Retained([self.rows[i] for i in at], [self.entries[i] for i in at], self.weights[at], self.now.take(at))

    def within(self, span: range) -> Retained:
        return self.take((self.positions >= span.start) & (self.positions < span.stop))


class Rescored(NamedTuple):
    evidence: Evidence
    quizzes: Predictions
    retained: Retained
    horizon: int
    """Before this position the sample has become thinner than the quizzes, and is of no help."""

    def newest(self, count: int = _CURRENT_QUIZZES, since: int = 0) -> Rescored:
        evidence, every = self.evidence.newest(count, since), len(self.evidence.quizzes)
        rows = np.arange(every - len(evidence.quizzes), every)
        return self._replace(evidence=evidence, quizzes=self.quizzes.take(rows))

    @property
    def sample(self) -> Retained:
        """The sampled events from the quizzes' time on, and more if those are few, that the model has not learned."""
        return self._recent(self.retained.untrained)

    def expected_losses(self) -> tuple[Floats, Floats]:
        """The current model's on new events: for each quiz, and for a fair sample.

        A machine labels so many of the hard events that the others are no fair sample. For those, on both sides, what
        was expected when they were served takes the place of what a model thinks that has learned them.
        """
        quizzes, picked = self.evidence.quizzes, np.array(list(map(_is_machine_pick, self.retained.entries)), np.bool_)
        sample = self._recent(self.retained.untrained | picked)
        sides = (
            ([quiz.entry for quiz in quizzes], [quiz.drawn.expected_loss for quiz in quizzes], self.quizzes),
            (sample.entries, [row.expected_loss for row in sample.rows], sample.now),
        )
        first, second = (np.where(list(map(_is_machine_pick, of)), then, now.expected_loss) for of, then, now in sides)
        return first, second

    def _recent(self, usable: NDArray[np.bool_]) -> Retained:
        among_the_last = usable[::-1].cumsum()[::-1] <= _LEAST_ROWS
        return self.retained.take(usable & ((self.retained.positions >= self.evidence.span.start) | among_the_last))


def _is_machine_pick(entry: Entry | None) -> bool:
    return bool(entry and entry.machine and entry.machine.reason == "pick" and entry.prediction is not None)


def sample_weights(positions: Ints, events: int) -> Floats:
    """The events that each sampled one stands for. Their chances differ over time, but little within a block."""
    ends = np.unique(np.append(positions[_ROWS_PER_BLOCK - 1 : -_ROWS_PER_BLOCK : _ROWS_PER_BLOCK], positions[-1:]))
    blocks = np.searchsorted(ends, positions)
    ends[-1:] = np.maximum(ends[-1:], events - 1)
    weights: Floats = (np.diff(ends, prepend=-1) / np.bincount(blocks))[blocks]
    return weights


def horizon_of(positions: Ints, quizzes: Sequence[Quiz]) -> int:
    """The end of the last stretch that has more quizzes than sampled events."""
    ends = np.array([quiz.stratum.end for quiz in quizzes], np.int64)[_ROWS_PER_BLOCK - 1 :: _ROWS_PER_BLOCK]
    ends, blocks = np.unique(ends, return_counts=True)
    thin = np.diff(np.searchsorted(positions, ends), prepend=0) < blocks * _ROWS_PER_BLOCK
    return int(ends[thin].max(initial=0))
