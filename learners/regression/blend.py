"""The blend of regression members that scorers run. Its intervals need no posterior variance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, Estimates, Floats, Matrix, under, within
from labelsieve.learners.transforms.steps import Chain, MetricSum, chain_arrays, load_chain, run

BASE = "scaled"
"""The member that is always served, because its kernel also says which labels are near an event."""
_BLOCK = 128
_LOCALITY = 8
"""The power of the similarity by which nearby labels' errors are weighted."""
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

    by_member: Tensor
    """(n, outputs, members)"""
    mean: Tensor
    rough_deviation: Tensor
    """(n, outputs)"""
    nearest: Tensor
    """(n,) The greatest similarity to a label."""


@dataclass(frozen=True, eq=False)
class BlendedEstimator:
    chains: Mapping[str, Chain]
    """`BASE` comes first."""
    weights: Floats
    squared_errors: Tensor
    """(labels, outputs) At each of the base member's points, of a prediction made without that label."""
    calibration: IntervalScale
    screens: bool = True
    """False when picks are random, so that the scorer's choice of candidates must be random too."""

    def score(self, x: Matrix) -> Estimates:
        centre, unit, reach, spread = self.calibration
        forecast = self.forecast(torch.tensor(x))
        mean, rough = centre + unit * forecast.mean.numpy(force=True), unit * forecast.rough_deviation.numpy(force=True)
        bound = forecast.nearest.numpy(force=True) * np.float32(self.screens)
        return Estimates(mean, mean - reach * rough, mean + reach * rough, spread * rough, bound)

    def forecast(self, x: Tensor) -> Forecast:
        return Forecast(*map(torch.cat, zip(*map(self._forecast_block, torch.split(x, _BLOCK)), strict=True)))

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "weights": self.weights,
            "squared_errors": self.squared_errors.numpy(force=True),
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
        return cls(chains, weights.astype(np.float64), torch.tensor(errors).float(), parts, screens)

    def _forecast_block(self, x: Tensor) -> Forecast:
        (*view, base), *others = self.chains.values()
        assert isinstance(base, MetricSum)
        similarities = base.similarities(run(tuple(view), x))
        by_member = torch.stack([similarities @ base.coefficients, *(run(chain, x) for chain in others)], dim=2)
        weights, nearest = torch.tensor(self.weights, dtype=torch.float32), similarities.amax(dim=1)
        mean = by_member @ weights
        # The errors at nearby labels, the members' disagreement and the distance from all labels each add doubt.
        closeness = similarities.div_(nearest[:, None]).pow_(_LOCALITY)
        overall = self.squared_errors.mean(dim=0)
        local = closeness @ self.squared_errors / closeness.sum(dim=1, keepdim=True)
        variance = local.lerp_(overall, _OVERALL_SHARE)
        variance += (by_member - mean[:, :, None]).square() @ weights
        variance += _DISTANCE_WEIGHT * (1 - nearest[:, None]).square()
        return Forecast(by_member, mean, variance.clamp_(min=1e-12).sqrt_(), nearest)
