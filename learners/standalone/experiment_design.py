"""Chooses the next runs of a simulator or an experiment, anywhere inside given bounds, by Cohn's rule."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.optimize import differential_evolution
from scipy.stats.qmc import Sobol
from torch import Tensor

from labelsieve.learners.arrays import to_numpy
from labelsieve.learners.factory import regression_sampler
from labelsieve.learners.interface import Columns, Estimates, Floats, Labelled, Matrix
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.rules.transductive import gains_for_targets

_REFERENCE_POINTS = 256
_POPULATION, _GENERATIONS = 64, 30
_HALF_RANGE = 3**0.5
"""Inputs that are uniform within this of 0 have variance 1, as encoded numbers do."""
_LARGEST = 1e100


def best_input(posterior: Posterior, embed: Callable[[Floats], Tensor], reference: Floats, seed: int) -> Floats:
    """The point of the unit cube whose label most lowers the mean variance at `reference`, which lies in it too."""
    targets = embed(reference)

    def costs(columns: Floats) -> Floats:
        return -to_numpy(gains_for_targets(posterior, embed(columns.T), targets, "vtl"))

    # The gain has a peak in every gap between labels, so the search must be global.
    found = differential_evolution(
        costs,
        [(0.0, 1.0)] * reference.shape[1],
        maxiter=_GENERATIONS,
        tol=1e-3,
        seed=seed,
        polish=False,
        init=reference[costs(reference.T).argsort()[:_POPULATION]],
        updating="deferred",
        vectorized=True,
    )
    return np.asarray(found.x)


class ExperimentDesigner:
    """Learns a function of numbers from as few runs as it can. `bounds` has a (low, high) pair for each input.

    It aims at small errors everywhere inside the bounds, and not at the function's optimum.

    >>> designer = ExperimentDesigner(bounds=[(-2, 2), (100, 300)])
    >>> for _ in range(5):
    ...     runs = designer.suggest(4)
    ...     designer.observe(runs, np.sin(runs[:, 0]) * runs[:, 1])
    >>> 150 < designer.predict([[1.0, 200.0]]).mean.item() < 190
    True
    """

    def __init__(self, bounds: ArrayLike, options: ModelOptions | None = None, seed: int = 0) -> None:
        pairs = _finite(bounds, "bounds")
        if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or (pairs[:, 0] >= pairs[:, 1]).any():
            raise ValueError("bounds must be a (low, high) pair for each input, with low below high")
        self._low, self._high = pairs.T
        self._seed, self._observed, width = seed % 2**32, 0, len(pairs)
        self._outputs: int | None = None
        self._reference = Sobol(width, seed=self._seed).random(_REFERENCE_POINTS)
        self._sampler = regression_sampler(options or ModelOptions(), seed)
        spread = (self._high - self._low) / (2 * _HALF_RANGE)
        columns = Columns(np.full(width, "number"), np.arange(width), pairs.mean(axis=1), spread)
        sample = _encoded(self._reference)
        self._sampler.restart(columns, sample, Labelled(np.zeros(0, np.int64), sample[:0], np.zeros((0, 0))))

    def suggest(self, count: int = 1, pending: ArrayLike | None = None) -> Floats:
        """(count, inputs) The best next runs. `pending` holds runs that have started and have no result yet."""
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        posterior, to_points = self._sampler.pool.uncertainty()

        def embed(unit: Floats) -> Tensor:
            return to_points(torch.tensor(_encoded(unit)))

        if pending is not None and np.size(pending):
            posterior = posterior.expecting(embed(self._in_unit_cube(pending)))
        picks = []
        for _ in range(count):
            picks.append(best_input(posterior, embed, self._reference, self._seed))
            posterior = posterior.expecting(embed(picks[-1][None]))
        return np.asarray(self._low + np.array(picks) * (self._high - self._low)).clip(self._low, self._high)

    def observe(self, inputs: ArrayLike, results: ArrayLike) -> None:
        """`inputs` is (n, inputs) or one row, from anywhere. `results` has a number, or a row of them, for each."""
        x, y = _encoded(self._in_unit_cube(inputs)), np.atleast_1d(_finite(results, "results"))
        if not y.size or y.ndim > 2 or (len(y) != len(x) and (len(x), y.ndim) != (1, 1)):
            raise ValueError(f"there are {len(x)} rows of inputs, but results has shape {y.shape}")
        y = y.reshape(len(x), -1)
        if self._outputs not in (None, y.shape[1]):
            raise ValueError(f"earlier results hold {self._outputs} number(s), and these {y.shape[1]}")
        self._outputs = y.shape[1]
        serials = np.arange(self._observed, self._observed + len(x))
        self._observed += len(x)
        self._sampler.learn(Labelled(serials, x, y))

    def predict(self, inputs: ArrayLike) -> Estimates:
        """Means and 90% intervals, each of shape (n, outputs)."""
        if not (estimator := self._sampler.predictor()):
            raise ValueError("nothing can be predicted before the first result is observed")
        return cast(Estimates, estimator.score(_encoded(self._in_unit_cube(inputs))))

    def _in_unit_cube(self, inputs: ArrayLike) -> Floats:
        rows = np.atleast_2d(_finite(inputs, "inputs"))
        if rows.ndim != 2 or rows.shape[1] != len(self._low):
            raise ValueError(f"inputs must have shape (n, {len(self._low)}), not {rows.shape}")
        return np.asarray((rows - self._low) / (self._high - self._low))


def _encoded(unit: Floats) -> Matrix:
    return ((2 * unit - 1) * _HALF_RANGE).clip(-1e6, 1e6).astype(np.float32)


def _finite(values: ArrayLike, name: str) -> Floats:
    array = np.array(values, dtype=np.float64)
    if not (np.abs(array) <= _LARGEST).all():
        raise ValueError(f"{name} must be finite numbers of at most {_LARGEST:g} in size")
    return array
