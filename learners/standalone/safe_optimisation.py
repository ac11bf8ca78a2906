"""Safe Bayesian optimisation as transductive learning (Hübotter et al., 2024).

It samples only where every constraint is surely met, and there it picks what teaches most about the points that may
still be the safe optimum, whether or not those are known to be safe yet.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from labelsieve.learners.interface import Floats
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.rules.transductive import gains_for_targets

_MOST_COMPARED = 256
_DRAWS = 48
_JITTER = 1e-6


@dataclass(frozen=True)
class GaussianProcess:
    """What is believed about one unknown function before any measurement. Safety rests on these being cautious.

    >>> GaussianProcess(length=[3, 0.5], noise=0.1)
    GaussianProcess(length=[3, 0.5], noise=0.1, scale=1.0, mean=0.0)
    """

    length: float | Sequence[float]
    """The distance over which the function changes: one number, or one for each coordinate."""
    noise: float
    """The standard deviation of a measurement."""
    scale: float = 1.0
    """The standard deviation of the function around `mean`."""
    mean: float = 0.0

    def __post_init__(self) -> None:
        sizes = np.append(self.length, [self.noise, self.scale])
        if not (np.isfinite(sizes).all() and (sizes > 0).all() and np.isfinite(self.mean)):
            raise ValueError("length, noise and scale must be positive and finite, and mean finite")

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        length = a.new_tensor(self.length)
        distances = torch.cdist(a / length, b / length, compute_mode="donot_use_mm_for_euclid_dist")
        return self.scale**2 * torch.exp(-0.5 * distances.square())

    def diagonal(self, a: Tensor) -> Tensor:
        return a.new_full((len(a),), self.scale**2)


class Bounds(NamedTuple):
    """Each is (1 + constraints, points), with the objective first."""

    low: Floats
    high: Floats


class SafeOptimiser:
    """Maximises an unknown objective over `points`, keeping every unknown constraint at or above 0.

    `points` is (n, d), or (n,) in one dimension. `safe` holds points known to be safe; they join `points`.
    A function is taken to lie within `beta` standard deviations of its posterior mean.

    A pump is to run as fast as it can, while it stays under 70 degrees:

    >>> output, cooling = GaussianProcess(3, noise=0.1, scale=10), GaussianProcess(3, noise=0.3, scale=30)
    >>> optimiser = SafeOptimiser(np.linspace(0, 10, 201), safe=2.0, objective=output, constraints=[cooling])
    >>> for _ in range(15):
    ...     (speed,) = optimiser.ask()
    ...     optimiser.tell(speed, 10 * np.sin(speed / 4), 70 - (40 + 1.2 * speed**2))
    >>> 4.8 < optimiser.best().item() <= 5
    True
    """

    def __init__(
        self,
        points: ArrayLike,
        safe: ArrayLike,
        objective: GaussianProcess,
        constraints: Sequence[GaussianProcess],
        beta: float = 4.0,
        seed: int = 0,
    ) -> None:
        grid = np.asarray(points, dtype=np.float64)
        if grid.ndim not in (1, 2) or not grid.size:
            raise ValueError(f"points must have the shape (n, d) or (n,), not {grid.shape}")
        self._width = 1 if grid.ndim == 1 else grid.shape[1]
        start = self._rows(safe, "safe")
        if not len(start):
            raise ValueError("at least one point must be known to be safe")
        if not constraints:
            raise ValueError("there must be at least one constraint")
        if not 0 < beta < np.inf:
            raise ValueError(f"beta must be positive and finite, not {beta}")
        self._priors = (objective, *constraints)
        if any(np.size(prior.length) not in (1, self._width) for prior in self._priors):
            raise ValueError(f"a length must be one number, or one for each of the {self._width} coordinates")
        self._points = torch.cat([start, self._rows(grid, "points")])
        self._declared = len(start)
        self._beta, self._seed = beta, seed
        self._posteriors = [
            Posterior.fit(prior, prior.noise**2, start[:0], torch.empty(0, 1, dtype=torch.float32))
            for prior in self._priors
        ]
        self.bounds = self._bounds()

    @property
    def points(self) -> Floats:
        """(n, d) The declared safe points and then the others. Masks and bounds are in this order."""
        return self._points.numpy().copy()

    def safe_set(self) -> NDArray[np.bool_]:
        """The points that may be sampled. A declared one leaves only if measurements prove it unsafe."""
        safe: NDArray[np.bool_] = self.bounds.low[1:].min(axis=0) >= 0
        safe[: self._declared] = (self.bounds.high[1:, : self._declared] >= 0).all(axis=0)
        if not safe.any():
            raise RuntimeError("no point is safe: the measurements contradict the points that were declared safe")
        return safe

    def potential_optima(self) -> NDArray[np.bool_]:
        """The points that may be safe and may beat every point that surely is."""
        low, high = self.bounds
        optima: NDArray[np.bool_] = (high[1:] >= 0).all(axis=0) & (high[0] >= low[0, self.safe_set()].max())
        return optima

    def ask(self) -> Floats:
        """(d,) The safe point to measure next. It stays the same until `tell`."""
        candidates = self._points[torch.tensor(self.safe_set())]
        targets = self._likely_optima()
        gains = torch.stack([gains_for_targets(each, candidates, targets, "itl") for each in self._posteriors])
        return candidates[gains.sum(dim=0).argmax()].numpy().copy()

    def tell(self, point: ArrayLike, objective: float, constraints: ArrayLike) -> None:
        """Record one measurement of the objective and of each constraint, at any point."""
        row, values = self._rows(point, "point"), np.append(objective, constraints).astype(np.float64)
        if len(row) != 1:
            raise ValueError(f"tell takes one point, not {len(row)}")
        if len(values) != len(self._priors) or not np.isfinite(values).all():
            raise ValueError(f"tell takes a finite objective and {len(self._priors) - 1} finite constraint values")
        self._posteriors = [
            posterior.extended(row, row.new_tensor([[value - prior.mean]]))
            for prior, posterior, value in zip(self._priors, self._posteriors, values, strict=True)
        ]
        self.bounds = self._bounds()

    def best(self) -> Floats:
        """(d,) The safe point whose objective has the highest lower bound."""
        return self._points[np.where(self.safe_set(), self.bounds.low[0], -np.inf).argmax()].numpy().copy()

    def _likely_optima(self) -> Tensor:
        """The safe optimum of each of some functions drawn from the posteriors, among the potential optima."""
        random = np.random.default_rng([self._seed, len(self._posteriors[0])])
        points = self._points[random.permutation(np.flatnonzero(self.potential_optima()))[:_MOST_COMPARED].tolist()]
        draws = []
        for prior, posterior in zip(self._priors, self._posteriors, strict=True):
            covariance = posterior.covariance(points, points) + _JITTER * prior.scale**2 * torch.eye(
                len(points), dtype=torch.float32
            )
            deviations = torch.linalg.cholesky(covariance) @ torch.tensor(random.standard_normal((len(points), _DRAWS)))
            draws.append(prior.mean + posterior.mean(points) + deviations)
        objective, slack = draws[0], torch.stack(draws[1:]).amin(dim=0)
        # Where a draw makes no point safe, the one that is nearest to being safe stands in.
        merit = torch.where((slack >= 0).any(dim=0), objective.where(slack >= 0, -torch.inf), slack)
        return points[merit.argmax(dim=0)]

    def _bounds(self) -> Bounds:
        pairs = zip(self._priors, self._posteriors, strict=True)
        means = torch.stack([posterior.mean(self._points)[:, 0] + prior.mean for prior, posterior in pairs])
        reaches = self._beta * torch.stack([posterior.variance(self._points) for posterior in self._posteriors]).sqrt()
        return Bounds((means - reaches).numpy(), (means + reaches).numpy())

    def _rows(self, points: ArrayLike, name: str) -> Tensor:
        array = np.atleast_1d(np.asarray(points, dtype=np.float64))
        if array.size and self._width > 1 and array.shape[-1] != self._width:
            raise ValueError(f"{name} must have {self._width} coordinates, not {array.shape[-1]}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} must be finite")
        return torch.tensor(array.reshape(-1, self._width))
