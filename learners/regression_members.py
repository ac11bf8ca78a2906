"""The models of the regression pool. They all learn the same standardised targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.growth import GrowingNetwork
from labelsieve.learners.growth_options import GrowthOptions
from labelsieve.learners.interface import Arrays, Columns, Floats
from labelsieve.learners.member import Uncertainty
from labelsieve.learners.metric_kernel import MetricFamily, Multiquadric
from labelsieve.learners.naming import under, within
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.posterior import Posterior
from labelsieve.learners.steps import Chain, MetricSum, Project, Ramps, Rescale, Squash, chain_arrays, load_chain, run
from labelsieve.learners.views import standard_view, typical_length

_MOST_FOR_METRIC = 400
_METRIC_STEPS = 12
_LEAST_FOR_METRIC = 6
_MOST_ROTATED = 32
_RAMPS, _MOST_RAMPED = 8, 64


class Lesson(NamedTuple):
    """All the held labels, oldest first."""

    serials: Tensor
    x: Tensor
    targets: Tensor
    times: Tensor
    """(n, 2) As `Metric.time_scales` describes them."""
    learned: int


class RegressionMember(Protocol):
    def refit(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        """Learn the view and the labels afresh."""

    def extend(self, lesson: Lesson) -> None:
        """Learn the labels that have been appended since the last call."""

    def chain(self) -> Chain:
        """From encoded events to standardised targets."""

    def uncertainty(self) -> Uncertainty: ...

    def arrays(self) -> Arrays: ...

    def restore(self, arrays: Arrays, lesson: Lesson) -> None: ...


View = Callable[[Columns, Tensor], tuple[Chain, MetricFamily]]


def sized_view(columns: Columns, sample: Tensor) -> Chain:
    """Skewed positive numbers, such as counts and prices, are taken about as their logarithms; others are softened."""
    number, zero = torch.tensor(columns.kind == "number"), torch.tensor(-columns.centre / columns.scale).float()
    if len(sample) < 2:
        return standard_view(columns, sample)
    centred, size = sample - sample.mean(dim=0), sample - zero
    skewed = number & (size.amin(dim=0) > -1e-4) & (centred.pow(3).mean(dim=0) > centred.square().mean(dim=0) ** 1.5)
    usual = size.where(size > 1e-4, torch.nan).nanmedian(dim=0).values.nan_to_num(1.0)
    squash = Squash(
        zero.where(skewed, 0.0),
        (KNEE * usual).where(skewed, 6.0),
        number.float(),
        torch.where(skewed, LIN, ~number * 1.0),
    )
    gain = torch.where(number, 1 / squash(sample).std(dim=0).clamp(min=0.02), 1.0)
    squash = squash._replace(bounded_gain=squash.bounded_gain * gain, linear_gain=squash.linear_gain * gain)
    return (squash, *standard_view(columns, squash(sample)))


KNEE, LIN = 1.0, 0.02


def scaled_view(columns: Columns, sample: Tensor) -> tuple[Chain, MetricFamily]:
    return sized_view(columns, sample), MetricFamily(_groups(columns), rotates=False)


def rotated_view(columns: Columns, sample: Tensor) -> tuple[Chain, MetricFamily]:
    """Any linear map can be learned. Many columns are first reduced to their leading principal components."""
    view, groups = sized_view(columns, sample), _groups(columns)
    if len(groups) > _MOST_ROTATED:
        seen = run(view, sample)
        components = torch.linalg.eigh(seen.T @ seen).eigenvectors[:, -_MOST_ROTATED:]
        view, groups = (*view, Project(components.contiguous())), torch.zeros(_MOST_ROTATED, dtype=torch.int64)
    return view, MetricFamily(groups, rotates=True)


def stepped_view(columns: Columns, sample: Tensor) -> tuple[Chain, MetricFamily]:
    """Each number becomes ramps between its quantiles, so that a threshold is as easy to learn as for a tree."""
    view, number = standard_view(columns, sample), torch.tensor(columns.kind == "number")
    seen = run(view, sample)
    edges = torch.tensor(np.quantile(seen[:, number].numpy(), np.linspace(0, 1, _RAMPS + 1), axis=0)).float()
    rise = (edges[1:] - edges[:-1]).flatten()
    height = typical_length(seen[:, number]) * (6 / _RAMPS / int(number.sum())) ** 0.5
    indices, whole = torch.arange(len(number)), torch.ones(int((~number).sum()))
    ramps = Ramps(
        torch.cat([indices[number].repeat(_RAMPS), indices[~number]]).float(),
        torch.cat([edges[:-1].flatten(), -4 * whole]),
        torch.cat([edges[1:].flatten(), 4 * whole]),
        torch.cat([torch.where(rise > 1e-6, height / rise, 0.0), whole]),
    )
    centring = Rescale(torch.ones(len(ramps.low)), -ramps(seen).mean(dim=0))
    return (*view, ramps, centring), MetricFamily(_groups(columns)[ramps.column.long()], rotates=False)


def _groups(columns: Columns) -> Tensor:
    """A text or a vector has one scale, and every other column its own."""
    keys = np.where(np.isin(columns.kind, ("text", "vector")), -1 - columns.field, np.arange(len(columns.field)))
    return torch.tensor(np.unique(keys, return_inverse=True)[1])


class MetricMember:
    """A ridge posterior over `Multiquadric`, whose metric and ridge maximise the evidence."""

    def __init__(self, view: View, steps: int = _METRIC_STEPS) -> None:
        self._make_view = view
        self._steps = steps
        self._parameters: Floats = np.zeros(0)

    def prior(self, columns: Columns, sample: Tensor) -> Uncertainty:
        view, family = self._make_view(columns, sample)
        metric, ridge = family.metric(torch.zeros(sum(family.sizes), dtype=torch.float64))

        def embed(x: Tensor) -> Tensor:
            return metric(run(view, x.double()), torch.zeros(2))

        return Uncertainty(Posterior.fit(Multiquadric(), ridge.item(), embed(sample[:0]), torch.zeros(0, 0)), embed)

    def prepare(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        """Fit the labels under the last metric, which they have not bent yet."""
        self._look(columns, sample)
        self._fit(lesson)

    def refit(self, columns: Columns, sample: Tensor, lesson: Lesson) -> None:
        self._look(columns, sample)
        if self._steps and len(lesson.x) >= _LEAST_FOR_METRIC:
            x, times, targets = (part[-_MOST_FOR_METRIC:] for part in (lesson.x, lesson.times, lesson.targets))
            x = run(self._view, x.double())
            self._parameters = self._family.improved(self._parameters, x, times, targets, self._steps)
        self._fit(lesson)

    def extend(self, lesson: Lesson) -> None:
        new = slice(len(self.posterior), None)
        self.posterior = self.posterior.extended(self._embed(lesson.x[new], lesson.times[new]), lesson.targets[new])
        self._now = lesson.times.amax(dim=0)

    def chain(self) -> Chain:
        parts = (*self._metric, self._now, self.posterior.points, self.posterior.coefficients)
        return (*self._view, MetricSum(*(part.float().contiguous() for part in parts)))

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.posterior, partial(self._embed, times=self._now))

    def arrays(self) -> Arrays:
        family: Arrays = {"groups": self._family.groups.numpy(), "rotates": np.array([self._family.rotates])}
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
        self.posterior = Posterior.fit(Multiquadric(), ridge.item(), points, lesson.targets)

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
        posterior, features = self.growing.posterior(run(self._view, self._lesson.x.double()), self._lesson.targets)
        return Uncertainty(posterior, lambda x: features(run(self._view, x.double())))

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self._view)) | under("growing", self.growing.arrays())

    def restore(self, arrays: Arrays, lesson: Lesson) -> None:
        self._view, self._lesson = load_chain(within("view", arrays)), lesson
        self.growing = GrowingNetwork.from_arrays(within("growing", arrays), self.growing.options)

    def _train(self, lesson: Lesson) -> None:
        x = run(self._view, lesson.x)
        self.growing = self.growing.after_round(x, lesson.targets.float(), lesson.serials, lesson.learned)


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
