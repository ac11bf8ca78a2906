"""A pool of models and the rule that picks its labels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from labelsieve.learners.arrays import on_host, to_numpy
from labelsieve.learners.interface import (
    Arrays,
    Columns,
    Floats,
    Ints,
    Labelled,
    Matrix,
    Predictor,
    Ranking,
    SamplerStatus,
)
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.pool import Pool
from labelsieve.learners.rules.base import Rule


class PoolSampler:
    steered = True

    def __init__(self, make_pool: Callable[[Columns], Pool], rule: Rule[Any]) -> None:
        self._make_pool, self._rule, self.windowed = make_pool, rule, rule.windowed
        self._targets = torch.zeros(0, 0, dtype=torch.float32)

    def aim(self, targets: Matrix) -> None:
        self._targets = torch.tensor(targets)

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self.pool, labels = self._make_pool(columns), Labels.of(labelled)
        self.observe(unlabelled)
        self.pool.learn(labels.take(labels.serials.argsort()), labelled.untimely)

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self.pool = self._make_pool(columns)
        self.observe(unlabelled)
        self.pool.restore(arrays, Labels.of(labelled))

    def observe(self, unlabelled: Matrix) -> None:
        self.pool.observe(unlabelled, self._targets)

    def learn(self, labelled: Labelled) -> None:
        self.pool.learn(Labels.of(labelled), labelled.untimely)

    def amend(self, gone: Ints, corrected: Labelled) -> Ints | None:
        classes = self.pool.amend(torch.tensor(gone), Labels.of(corrected))
        return None if classes is None else classes.numpy(force=True)

    def retrust(self, serials: Ints, trust: Floats) -> bool:
        return self.pool.retrust(torch.tensor(serials), torch.tensor(trust).float())

    def weigh(self, costs: Sequence[float]) -> None:
        self.pool.weigh(costs)

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        self.pool.note_quizzes(mistakes)

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        return self._rule.rank(self.pool, candidates, pending, limit) if limit and len(candidates) else Ranking()

    def sure(self, picks: Matrix, ratios: Floats) -> NDArray[np.bool_]:
        """A pick of ratio 0 is there to test the model, whatever it believes."""
        return (self.pool.sure(torch.tensor(picks)) & torch.tensor(ratios > 0)).numpy(force=True)

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """The rules keep no record of their requests: those come back as `pending`."""

    def widths(self, x: Matrix) -> Floats:
        return to_numpy(self.pool.widths(torch.tensor(x)))

    def predictor(self, distilled: bool = False) -> Predictor | None:
        return on_host(self.pool.first_guess() or self._rule.served(self.pool, distilled))

    def held(self) -> Ints:
        return self.pool.store.serials().numpy(force=True)

    def status(self) -> SamplerStatus:
        return self.pool.status()

    def arrays(self) -> Arrays:
        return self.pool.arrays()
