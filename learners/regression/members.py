"""The models of the regression pool. They all learn the same standardised outputs."""

from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.growth.schedule import GrowingNetwork
from labelsieve.learners.interface import Arrays, Columns, Floats, under, within
from labelsieve.learners.kernels.multiquadric import MetricFamily, Multiquadric
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import Uncertainty
from labelsieve.learners.options import GrowthOptions, ModelOptions
from labelsieve.learners.regression.views import View, rotated_view, sized_view, stepped_view
from labelsieve.learners.transforms.steps import Chain, MetricSum, chain_arrays, load_chain, run

_MOST_FOR_METRIC = 400
_METRIC_STEPS = 12
_LEAST_FOR_METRIC = 6
_MOST_RAMPED = 64


class Lesson(NamedTuple):
    """All the held labels, oldest first."""

    serials: Tensor
    x: Tensor
    y: Tensor
    times: Tensor
    """(n, 2) As `Metric.time_scales` describes them."""
    learned: int


class RegressionMember(Protocol):
    def refit(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        """Learn the view and the labels afresh."""

    def extend(self, lesson: Lesson) -> None:
        """Learn the labels that have been appended since the last call."""

    def chain(self) -> Chain:
        """From encoded events to standardised outputs."""

    def uncertainty(self) -> Uncertainty: ...

    def arrays(self) -> Arrays: ...

    def restore(self, arrays: Arrays, lesson: Lesson) -> None: ...


class MetricMember:
    """A ridge posterior over `Multiquadric`, whose metric and ridge maximise the evidence."""

    posterior: Posterior

    def __init__(self, view: View, steps: int = _METRIC_STEPS) -> None:
        self._make_view = view
        self._steps = steps
        self._parameters: Floats = np.zeros(0)

    def prior(self, columns: Columns, sample: Tensor) -> Uncertainty:
        view, family = self._make_view(columns, sample)
        metric, ridge = family.metric(torch.zeros(sum(family.sizes), dtype=torch.float64))

        def embed(x: Tensor) -> Tensor:
            return metric(run(view, x.double()), torch.zeros(2, dtype=torch.float32))

        return Uncertainty(
            Posterior.fit(Multiquadric(), ridge.item(), embed(sample[:0]), torch.zeros(0, 0, dtype=torch.float32)),
            embed,
        )

    def prepare(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        """Fit the labels under the last metric, which they have not bent yet."""
        self._look(columns, sample)
        self._fit(lesson)

    def refit(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        self._look(columns, sample)
        if self._steps and len(lesson.x) >= _LEAST_FOR_METRIC:
            x, times, y = (part[-_MOST_FOR_METRIC:] for part in (lesson.x, lesson.times, lesson.y))
            x = run(self._view, x.double())
            self._parameters = self._family.improved(self._parameters, x, times, y, self._steps)
        self._fit(lesson)

    def extend(self, lesson: Lesson) -> None:
        new = slice(len(self.posterior), None)
        self.posterior = self.posterior.extended(self._embed(lesson.x[new], lesson.times[new]), lesson.y[new])
        self._now = lesson.times.amax(dim=0)

    def chain(self) -> Chain:
        parts = (*self._metric, self._now, self.posterior.points, self.posterior.coefficients)
        return (*self._view, MetricSum(*(part.float().contiguous() for part in parts)))

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.posterior, partial(self._embed, times=self._now))

    def arrays(self) -> Arrays:
        family: Arrays = {"groups": self._family.groups.numpy(force=True), "rotates": np.array([self._family.rotates])}
        return family | {"parameters": self._parameters} | under("view", chain_arrays(self._view))

    def restore(self, arrays: Arrays, lesson: Lesson) -> None:
        self._view = load_chain(within("view", arrays))
        self._family = MetricFamily(torch.tensor(arrays["groups"]), arrays["rotates"].item())
        self._parameters = arrays["parameters"].astype(np.float64)
        self._fit(lesson)

    def _look(self, columns: Columns, sample: Tensor) -> None:
        self._view, self._family = self._make_view(columns, sample)
        if not len(self._parameters):
            self._parameters = np.zeros(sum(self._family.sizes))

    def _fit(self, lesson: Lesson) -> None:
        self._metric, ridge = self._family.metric(torch.tensor(self._parameters))
        self._now = lesson.times.amax(dim=0)
        points = self._embed(lesson.x, lesson.times)
        self.posterior = Posterior.fit(Multiquadric(), ridge.item(), points, lesson.y)

    def _embed(self, x: Tensor, times: Tensor) -> Tensor:
        return self._metric(run(self._view, x.double()), times)


class GrowingRegressor:
    def __init__(self, options: GrowthOptions, inputs: int, seed: int) -> None:
        self.growing = GrowingNetwork.start(inputs, options, seed)

    def refit(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        self._view = sized_view(columns, sample)
        self._lesson = lesson
        self._train(lesson)

    def extend(self, lesson: Lesson) -> None:
        self._lesson = lesson
        if lesson.learned >= self.growing.next_round:
            self._train(lesson)

    def chain(self) -> Chain:
        return (*self._view, self.growing.layers())

    def uncertainty(self) -> Uncertainty:
        posterior, features = self.growing.posterior(run(self._view, self._lesson.x.double()), self._lesson.y)
        return Uncertainty(posterior, lambda x: features(run(self._view, x.double())))

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self._view)) | under("growing", self.growing.arrays())

    def restore(self, arrays: Arrays, lesson: Lesson) -> None:
        self._view, self._lesson = load_chain(within("view", arrays)), lesson
        self.growing = GrowingNetwork.from_arrays(within("growing", arrays), self.growing.options)

    def _train(self, lesson: Lesson) -> None:
        x = run(self._view, lesson.x)
        self.growing = self.growing.after_round(x, lesson.y.float(), lesson.serials, lesson.learned)


def further_members(options: ModelOptions, columns: Columns, seed: int) -> dict[str, RegressionMember]:
    """Those of `options.regressors` that suit these columns."""
    members: dict[str, RegressionMember] = {}
    if "rotated" in options.regressors:
        members["rotated"] = MetricMember(rotated_view)
    if "stepped" in options.regressors and 0 < np.count_nonzero(columns.kind == "number") <= _MOST_RAMPED:
        members["stepped"] = MetricMember(stepped_view)
    if "growing" in options.regressors:
        members["growing"] = GrowingRegressor(options.growth, len(columns.kind), seed)
    return members
