"""The regression learner: a pool of models, asked by Cohn's rule."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import (
    Arrays,
    Columns,
    Estimator,
    Floats,
    Ints,
    Matrix,
    Measured,
    Ranking,
    SamplerStatus,
)
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.regression.pool import RegressionPool
from labelsieve.learners.rules.margin_over_width import rank_at_random
from labelsieve.learners.rules.transductive import pick_for_targets

_REFERENCE_POINTS = 256
_VARIANCE_POWER, _LEAST_VARIANCE_SHARE = 0.8, 0.7
_FEWEST_TO_BE_SURE, _SURE_SHARE_OF_NOISE, _SURE_ERROR = 30, 0.1, 0.02
_STRATEGIES = ("ntk", "frozen", "vtl", "random")


class RegressionSampler:
    """It has the methods of `Sampler`, on `Measured` labels.

    Cohn's rule asks for the label that most lowers the mean variance of predictions over the stream. That is VTL with
    a sample of the stream as its targets.
    """

    steered = True
    windowed = False

    def __init__(self, options: ModelOptions, seed: int) -> None:
        """Raises ValueError for a strategy that is for classification."""
        if options.strategy not in _STRATEGIES:
            raise ValueError(f"regression takes the strategies {', '.join(_STRATEGIES)}, not {options.strategy}")
        self._options = options
        self._at_random = options.strategy == "random"
        self._seed = seed % 2**63
        self._targets = torch.zeros(0, 0, dtype=torch.float32)

    def aim(self, targets: Matrix) -> None:
        """Lower the variance at these events, and not over the whole stream, unless there are none."""
        self._targets = torch.tensor(targets)

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Measured) -> None:
        self._pool = RegressionPool(self._options, columns, torch.tensor(unlabelled), self._seed)
        self._pool.learn(labelled.take(labelled.serials.argsort()))

    def observe(self, unlabelled: Matrix) -> None:
        self._pool.unlabelled = torch.tensor(unlabelled)

    def learn(self, labelled: Measured) -> None:
        self._pool.learn(labelled)

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        """`mistakes` says whether each quiz's label fell outside the interval that was served."""
        self._pool.note_misses(mistakes)

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        if self._at_random or not limit or not len(candidates):
            return rank_at_random(candidates, limit, [self._seed, self._pool.learned])
        x = torch.tensor(candidates)
        posterior, embed = self._pool.uncertainty()
        if len(pending):
            posterior = posterior.expecting(embed(torch.tensor(pending)))
        points = embed(x)
        worth = self._worth(x, posterior.variance(points))
        rows, gains = pick_for_targets(posterior, points, embed(self._reference(x)), "vtl", limit, worth)
        return Ranking(rows, 1 / gains.clip(min=1e-30))

    def sure(self, picks: Matrix, ratios: Floats) -> NDArray[np.bool_]:
        """What the model does not know at a pick is small beside the noise, or its error beside the labels' spread."""
        if not (estimator := self._pool.estimator()) or self._pool.learned < _FEWEST_TO_BE_SURE:
            return np.zeros(len(picks), np.bool_)
        posterior, embed = self.leader()
        errors = estimator.forecast(torch.tensor(picks)).rough_deviation.amax(dim=1)
        sure = (posterior.variance(embed(picks)) < _SURE_SHARE_OF_NOISE * posterior.ridge) | (errors < _SURE_ERROR)
        return sure.numpy(force=True)

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """The rule keeps no record of its requests: they come back as `pending`."""

    def widths(self, x: Matrix) -> Floats:
        posterior, embed = self.leader()
        return posterior.variance(embed(x)).sqrt().numpy(force=True)

    def leader(self) -> tuple[Posterior, Callable[[Matrix], Tensor]]:
        """The posterior that gives the widths, and the map from encoded events to its points."""
        posterior, embed = self._pool.uncertainty()
        return posterior, lambda x: embed(torch.tensor(x))

    def predictor(self) -> Estimator | None:
        estimator = self._pool.estimator()
        return replace(estimator, screens=not self._at_random and not len(self._targets)) if estimator else None

    def held(self) -> Ints:
        return self._pool.labels.serials

    def status(self) -> SamplerStatus:
        return self._pool.status()

    def arrays(self) -> Arrays:
        return self._pool.arrays()

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Measured) -> None:
        self._pool = RegressionPool(self._options, columns, torch.tensor(unlabelled), self._seed)
        self._pool.restore(arrays, labelled)

    def _worth(self, x: Tensor, variances: Tensor) -> Tensor | None:
        """The posterior knows only distances. Its variances are corrected by the errors actually seen nearby."""
        if not (estimator := self._pool.estimator()):
            return None
        errors = estimator.forecast(x).rough_deviation.square().mean(dim=1)
        # Without noise, variances near labels fall far below any error seen, and picks would crowd there.
        return errors / variances.clamp(min=_LEAST_VARIANCE_SHARE * float(variances.mean()) + 1e-9) ** _VARIANCE_POWER

    def _reference(self, candidates: Tensor) -> Tensor:
        """The points whose variance counts. They are drawn anew after each label, so that no few are favoured."""
        points = next(each for each in (self._targets, self._pool.unlabelled, candidates) if len(each))
        rows = np.random.default_rng([self._seed, self._pool.learned]).permutation(len(points))
        return points[torch.tensor(rows[:_REFERENCE_POINTS])]
