"""The NTK selective sampler: a ridge posterior over the closed-form NTK, asked by margin / width."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import (
    Arrays,
    Columns,
    Floats,
    Ints,
    Labelled,
    Matrix,
    Ranking,
    SamplerStatus,
    Scores,
)
from labelsieve.learners.kernel import ReluNtk, on_sphere
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.posterior import Posterior
from labelsieve.learners.query import rank_by_ratio, top_two_margin

RIDGE = 0.03
SHARPNESS = 5.0


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    scale: Tensor
    points: Tensor
    coefficients: Tensor

    def score(self, x: Matrix) -> Scores:
        scores = ReluNtk()(on_sphere(torch.tensor(x) * self.scale), self.points) @ self.coefficients
        return Scores((SHARPNESS * scores).softmax(dim=1).numpy(), top_two_margin(scores).numpy())

    def arrays(self) -> Arrays:
        return {name: value.contiguous().numpy() for name, value in vars(self).items()}


class NtkSampler:
    steered = True

    def __init__(self, options: ModelOptions, seed: int) -> None:
        self._options = options
        self._seed = seed

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self._scale = torch.tensor([len(np.unique(columns.field)) ** -0.5])
        self._labelled = Labelled(*(part[-self._options.capacity :] for part in labelled))
        self._posterior = Posterior.fit(ReluNtk(), RIDGE, self._embed(self._labelled.x), self._targets())

    def observe(self, unlabelled: Matrix) -> None:
        """The closed-form kernel takes nothing from unlabelled events."""

    def learn(self, labelled: Labelled, quiz: NDArray[np.bool_]) -> None:
        self._labelled = Labelled(*(np.concatenate(parts) for parts in zip(self._labelled, labelled, strict=True)))
        targets, known = self._targets(), len(self._posterior)
        self._posterior = self._posterior.with_targets(targets[:known]).extended(
            self._embed(labelled.x), targets[known:]
        )

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        """One frozen member has no answer to drift."""

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        points = self._embed(candidates)
        margins = top_two_margin(self._posterior.mean(points))
        if self._options.strategy == "random":
            margins = torch.from_numpy(np.random.default_rng([self._seed, len(self._posterior)]).random(len(points)))
        return rank_by_ratio(self._posterior.expecting(self._embed(pending)), points, margins, limit)

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """The rule keeps no record of its requests."""

    def widths(self, x: Matrix) -> Floats:
        return self._posterior.variance(self._embed(x)).sqrt().numpy()

    def excess_risk_bound(self, x: Matrix) -> Floats:
        margins = top_two_margin(self._posterior.mean(self._embed(x))).numpy()
        return np.clip(2 * self.widths(x) - margins, 0.0, 1.0)

    def predictor(self) -> KernelPredictor | None:
        if not len(self._posterior):
            return None
        return KernelPredictor(self._scale, self._posterior.points.float(), self._posterior.coefficients.float())

    def held(self) -> Ints:
        return self._labelled.serials

    def status(self) -> SamplerStatus:
        return SamplerStatus({"plain": 1.0})

    def arrays(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self.restart(columns, unlabelled, labelled)

    def _embed(self, x: Matrix) -> Tensor:
        return on_sphere(torch.tensor(x, dtype=torch.float64) * self._scale)

    def _targets(self) -> Tensor:
        count = int(self._labelled.classes.max(initial=0)) + 1
        return torch.eye(count)[torch.tensor(self._labelled.classes)] - 1 / count
