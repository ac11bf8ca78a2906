"""The models of the regression pool. They all learn the same standardised outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import NO_SERIALS, Arrays, Columns, Floats, Ints, under, within
from labelsieve.learners.kernels.metric_family import MetricFamily
from labelsieve.learners.kernels.multiquadric import Multiquadric
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import Member, TrainingData, Uncertainty
from labelsieve.learners.members.growing import GrowingMember
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.network import NetworkMember
from labelsieve.learners.members.trees import TreeMember, boosted_numbers, splittable
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.regression.blend import BASE
from labelsieve.learners.regression.views import View, rotated_view, scaled_view, sized_view, stepped_view
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import Append, Chain, MetricSum, chain_arrays, load_chain, run

_MOST_FOR_METRIC = 400
_METRIC_STEPS = 12
_LEAST_FOR_METRIC = 6
_MOST_RAMPED = 64


class RegressionData(TrainingData):
    y, y_scale = torch.zeros(0), 1.0
    """The pool sets `y` to the labels of the core, standardised."""
    times: Tensor
    """(n, 2) As `Metric.time_scales` describes them."""
    centre: Floats
    unit: Floats
    """(outputs,) A label is centre + unit x y."""
    drift_serials: Ints = NO_SERIALS
    """Where each era but the first began."""

    def outputs(self, labels: Labels) -> Tensor:
        """Wild numbers have been tamed in the core, so its range bounds the others."""
        y = (labels.y - torch.tensor(self.centre)) / torch.tensor(self.unit)
        return y.clamp(self.y.amin(dim=0), self.y.amax(dim=0))

    def with_era(self, x: Tensor, serials: Tensor) -> Tensor:
        drifts_since = (serials[:, None] < torch.tensor(self.drift_serials)).sum(dim=1, keepdim=True)
        return torch.cat([x, drifts_since / (1 + drifts_since)], dim=1)

    @property
    def present_era(self) -> Chain:
        return (Append(torch.zeros(1, dtype=torch.float32)),)


class MetricMember(Member[RegressionData]):
    """A ridge posterior over `Multiquadric`, whose metric and ridge maximise the evidence."""

    posterior: Posterior

    def __init__(self, view: View, steps: int = _METRIC_STEPS) -> None:
        self._make_view = view
        self._steps = steps
        self._parameters: Floats = np.zeros(0)

    def prior(self, data: TrainingData) -> Uncertainty:
        self._look(data)
        self._metric, ridge = self._family.metric(torch.tensor(self._parameters))
        embed = partial(self._embed, times=torch.zeros(2, dtype=torch.float32))
        nothing = embed(data.sample[:0])
        return Uncertainty(Posterior.fit(Multiquadric(), ridge.item(), nothing, nothing.new_zeros(0, 0)), embed)

    def prepare(self, data: RegressionData) -> None:
        """Fit the labels under the last metric, which they have not bent yet."""
        self._look(data)
        self._fit(data)

    def refit(self, data: RegressionData) -> None:
        self._look(data)
        if self._steps and len(data.y) >= _LEAST_FOR_METRIC:
            x, times, y = (part[-_MOST_FOR_METRIC:] for part in (data.store.core.x, data.times, data.y))
            self._parameters = self._family.improved(
                self._parameters, run(self._view, x.double()), times, y, self._steps
            )
        self._fit(data)

    def extend(self, data: RegressionData, labels: Labels) -> None:
        new, self._now = slice(len(self.posterior), None), data.times.amax(dim=0)
        self.posterior = self.posterior.extended(self._embed(data.store.core.x[new], data.times[new]), data.y[new])

    def amend(self, data: RegressionData, corrected: Labels, classes: Tensor) -> None:
        self._fit(data)

    def function(self) -> ChainFunction:
        parts = (*self._metric, self._now, self.posterior.points, self.posterior.coefficients)
        return ChainFunction((*self._view, MetricSum(*(part.float().contiguous() for part in parts))))

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.posterior, partial(self._embed, times=self._now))

    def left_out(self, count: int) -> Array:
        return self.posterior.left_out(count)

    def arrays(self) -> Arrays:
        family: Arrays = {"groups": self._family.groups.numpy(force=True), "rotates": np.array([self._family.rotates])}
        return family | {"parameters": self._parameters} | under("view", chain_arrays(self._view))

    def restore(self, arrays: Arrays, data: RegressionData) -> None:
        self._view = load_chain(within("view", arrays), torch.tensor)
        self._family = MetricFamily(torch.tensor(arrays["groups"]), arrays["rotates"].item())
        self._parameters = arrays["parameters"].astype(np.float64)
        self._fit(data)

    def _look(self, data: TrainingData) -> None:
        self._view, self._family = self._make_view(data.columns, data.sample)
        if not len(self._parameters):
            self._parameters = np.zeros(sum(self._family.sizes))

    def _fit(self, data: RegressionData) -> None:
        self._metric, ridge = self._family.metric(torch.tensor(self._parameters))
        self._now = data.times.amax(dim=0)
        self.posterior = Posterior.fit(Multiquadric(), ridge.item(), self._embed(data.store.core.x, data.times), data.y)

    def _embed(self, x: Tensor, times: Tensor) -> Array:
        return self._metric(run(self._view, x.double()), times)


def fixed_kernel() -> MetricMember:
    return MetricMember(scaled_view, steps=0)


class Regressor(NamedTuple):
    make: Callable[[], Member[Any]]
    joins_at: int = 0
    """In labels. Before this it has no chance against the others."""


def roster(options: ModelOptions, columns: Columns) -> dict[str, Regressor]:
    """The base member, and those of `options.regressors` that suit these columns, in the order in which they join."""
    if options.recipe.model == "one-kernel":
        return {BASE: Regressor(fixed_kernel)}
    members = {BASE: Regressor(partial(MetricMember, scaled_view))}
    if "rotated" in options.regressors:
        members["rotated"] = Regressor(partial(MetricMember, rotated_view))
    if "stepped" in options.regressors and 0 < np.count_nonzero(columns.kind == "number") <= _MOST_RAMPED:
        members["stepped"] = Regressor(partial(MetricMember, stepped_view))
    if "growing" in options.regressors:
        members["growing"] = Regressor(partial(GrowingMember, options.growth, sized_view))
    if "boosted" in options.regressors and splittable(columns).any():
        members["boosted"] = Regressor(partial(TreeMember, boosted_numbers), joins_at=100)
    if "trained" in options.regressors:
        members["trained"] = Regressor(NetworkMember, joins_at=500)
    return members
