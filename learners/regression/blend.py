"""The blend of regression members that scorers run. Its intervals need no posterior variance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from labelsieve.learners.arrays import Array, library_of, like, to_numpy
from labelsieve.learners.interface import Arrays, Estimates, Floats, under, within
from labelsieve.learners.transforms.steps import Chain, MetricSum, chain_arrays, load_chain, run

BASE = "scaled"
"""The member that is always served, because its kernel also says which labels are near an event."""
_BLOCK = 128
_SQUARINGS = 3
"""Nearby labels' errors are weighted by the eighth power of the similarity."""
_OVERALL_SHARE = 0.3
_DISTANCE_WEIGHT = 0.3


class IntervalScale(NamedTuple):
    """Each is (outputs,)."""

    centre: Floats
    unit: Floats
    """A output is centre + unit x what the members predict."""
    reach: Floats
    spread: Floats
    """Half the interval, and the root mean squared error, in rough deviations."""


class Forecast(NamedTuple):
    """In the members' units."""

    by_member: Array
    """(n, outputs, members)"""
    mean: Array
    rough_deviation: Array
    """(n, outputs)"""
    nearest: Array
    """(n,) The greatest similarity to a label."""


@dataclass(frozen=True, eq=False)
class BlendedEstimator:
    chains: Mapping[str, Chain]
    """`BASE` comes first."""
    weights: Floats
    squared_errors: Array
    """(labels, outputs) At each of the base member's points, of a prediction made without that label."""
    calibration: IntervalScale
    screens: bool = True
    """False when picks are random, so that the scorer's choice of candidates must be random too."""

    def score(self, x: Array) -> Estimates:
        centre, unit, reach, spread = self.calibration
        forecast = Forecast._make(map(to_numpy, self.forecast(x)))
        mean, rough = centre + unit * forecast.mean, unit * forecast.rough_deviation
        bound = forecast.nearest * np.float32(self.screens)
        return Estimates(mean, mean - reach * rough, mean + reach * rough, spread * rough, bound)

    def forecast(self, x: Array) -> Forecast:
        blocks = (self._forecast_block(x[start : start + _BLOCK]) for start in range(0, max(len(x), 1), _BLOCK))
        return Forecast._make(map(library_of(x).concatenate, zip(*blocks, strict=True)))

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "weights": self.weights,
            "squared_errors": to_numpy(self.squared_errors),
            "calibration": np.array(self.calibration),
            "screens": np.array([self.screens]),
        }
        for index, (name, chain) in enumerate(self.chains.items()):
            arrays |= under(f"members/{index}.{name}", chain_arrays(chain))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        members = within("members", arrays)
        names = sorted({key.split("/")[0] for key in members})
        chains = {name.partition(".")[2]: load_chain(within(name, members)) for name in names}
        weights, errors, calibration = (arrays[name] for name in ("weights", "squared_errors", "calibration"))
        screens, base = bool(arrays["screens"].item()), chains[BASE][-1]
        if not (
            isinstance(base, MetricSum)
            and (weights.shape, errors.shape) == ((len(chains),), base.coefficients.shape)
            and calibration.shape == (len(IntervalScale._fields), errors.shape[1])
            and not any(np.signbit(part).any() for part in (weights, errors, calibration[1:]))
        ):
            raise ValueError("the regression model's parts do not fit together")
        parts = IntervalScale(*calibration.astype(np.float64))
        return cls(chains, weights.astype(np.float64), errors.astype(np.float32), parts, screens)

    def _forecast_block(self, x: Array) -> Forecast:
        (*view, base), *others = self.chains.values()
        assert isinstance(base, MetricSum)
        library, similarities = library_of(x), base.similarities(run(tuple(view), x))
        by_member = library.stack([similarities @ base.coefficients, *(run(chain, x) for chain in others)], axis=2)
        weights, nearest = like(by_member, self.weights), library.amax(similarities, axis=1)
        mean = by_member @ weights
        # The errors at nearby labels, the members' disagreement and the distance from all labels each add doubt.
        closeness = similarities / nearest[:, None]
        for _ in range(_SQUARINGS):
            closeness *= closeness
        local = closeness @ self.squared_errors / closeness.sum(axis=1, keepdims=True)
        variance = (1 - _OVERALL_SHARE) * local + _OVERALL_SHARE * self.squared_errors.mean(axis=0)
        variance += (by_member - mean[:, :, None]) ** 2 @ weights
        variance += _DISTANCE_WEIGHT * (1 - nearest[:, None]) ** 2
        return Forecast(by_member, mean, library.sqrt(variance.clip(min=1e-12)), nearest)
