"""The regression learner: a ridge posterior over the closed-form NTK."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import Arrays, Columns, Floats, Ints, Matrix, Ranking, SamplerStatus
from labelsieve.learners.kernel import ReluNtk, on_sphere
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.posterior import Posterior
from labelsieve.learners.query import rank_by_ratio
from labelsieve.learners.regression_interface import Estimates, Estimator, Measured


@dataclass(frozen=True, eq=False)
class _KernelEstimator:
    points: Tensor
    coefficients: Tensor
    centre: Tensor
    spread: Tensor

    def score(self, x: Matrix) -> Estimates:
        similarity = ReluNtk()(_embed(x), self.points)
        mean = (similarity @ self.coefficients + self.centre).numpy()
        deviation = np.tile(self.spread.numpy(), (len(x), 1))
        bound = similarity.amax(dim=1).float().numpy()
        return Estimates(mean, mean - 1.645 * deviation, mean + 1.645 * deviation, deviation, bound)

    def arrays(self) -> Arrays:
        return {name: value.contiguous().numpy() for name, value in vars(self).items()}


class Regressor:
    """It has the methods of `Sampler`, on `Measured` labels."""

    steered = True

    def __init__(self, options: ModelOptions, seed: int) -> None:
        self._options = options

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Measured) -> None:
        self._labels = Measured(*(part[-self._options.capacity :] for part in labelled))
        targets = torch.tensor(self._labels.targets)
        self._centre = targets.mean(dim=0)
        self._posterior = Posterior.fit(ReluNtk(), 0.03, _embed(self._labels.x), targets - self._centre)
        self._columns = columns

    def observe(self, unlabelled: Matrix) -> None:
        """The closed-form kernel takes nothing from unlabelled events."""

    def learn(self, labelled: Measured, quiz: NDArray[np.bool_]) -> None:
        if len(self._posterior):
            labelled = Measured(*(np.concatenate(parts) for parts in zip(self._labels, labelled, strict=True)))
        self.restart(self._columns, labelled.x, labelled)

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        """`mistakes` says whether each label fell outside its served interval."""

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        posterior = self._posterior.expecting(_embed(pending))
        return rank_by_ratio(posterior, _embed(candidates), torch.ones(len(candidates)), limit)

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """The rule keeps no record of its requests."""

    def widths(self, x: Matrix) -> Floats:
        return self._posterior.variance(_embed(x)).sqrt().numpy()

    def predictor(self) -> Estimator | None:
        posterior = self._posterior
        if not len(posterior):
            return None
        spread = posterior.targets.square().mean(dim=0).sqrt()
        return _KernelEstimator(posterior.points, posterior.coefficients, self._centre, spread)

    def held(self) -> Ints:
        return self._labels.serials

    def status(self) -> SamplerStatus:
        return SamplerStatus({"plain": 1.0})

    def arrays(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Measured) -> None:
        self.restart(columns, unlabelled, labelled)


def _embed(x: Matrix) -> Tensor:
    return on_sphere(torch.tensor(x, dtype=torch.float64) / x.shape[1] ** 0.5)


def make_regressor(options: ModelOptions, seed: int) -> Regressor:
    return Regressor(options, seed)


def load_regressor(arrays: Arrays, options: ModelOptions) -> Estimator:
    """Raises ValueError unless the arrays are a sound model."""
    try:
        return _KernelEstimator(**{name: torch.tensor(value) for name, value in arrays.items()})
    except TypeError as error:
        raise ValueError(f"not a regression model: {error}") from error
