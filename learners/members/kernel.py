"""Pool members that fit a ridge posterior over a fixed tangent kernel, on a view of the inputs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.kernels.metric_learning import (
    column_scales,
    fit_log_scales,
    gradient_metric,
    within_class_metric,
)
from labelsieve.learners.kernels.ntk import Fading, Kernel, ReluNtk, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import BaseView, Member, TrainingData, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.members.names import trust
from labelsieve.learners.transforms.class_shapes import class_shapes
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import (
    Append,
    Chain,
    KernelSum,
    Project,
    Rescale,
    chain_arrays,
    load_chain,
    run,
)
from labelsieve.learners.transforms.views import graph_step, natural_view, typical_length

_MOST_FOR_METRIC = 500
"""Scales and gradients are learned from this many of the latest labels."""
_LEAST_FOR_METRIC = 8
_NOISE_AT_EVEN_ODDS = 0.5


@dataclass(frozen=True)
class KernelDesign:
    base: BaseView = natural_view
    ridge: float = 0.02
    learns_scales: bool = False
    geometry: Literal["gradient", "within-class"] | None = None
    diffuses: bool = False
    """Within that geometry, it also sees where an event lies on the sample's neighbour graph."""
    sees_shapes: bool = False
    """It also sees how well an event fits the shape of each class in the sample."""
    window: int | None = None
    """It holds about this many of the latest labels, and not the whole core."""
    fading: Fading | None = None


class KernelMember(Member[TrainingData]):
    def __init__(self, design: KernelDesign) -> None:
        self._design = design
        self._since = 0
        """It ignores labels older than this serial."""
        self._log_scales: Tensor | None = None

    def refit(self, data: TrainingData) -> None:
        window, serials = self._design.window, data.store.core.serials
        self._since = int(serials.topk(window).values[-1]) if window and len(serials) > window else 0
        labels = self._own(data.store.core)
        self._view = self._learn_view(data, labels)
        self._fit(data, labels)

    def extend(self, data: TrainingData, labels: Labels) -> None:
        store, labels, posterior = data.store, self._own(labels), self._posterior
        if self._design.window and len(posterior) + labels.size > 1.25 * self._design.window:
            self.refit(data)
            return
        if posterior.y.shape[1] != store.class_count:
            posterior = posterior.with_y(store.one_hot(self._own(store.core).y[: len(posterior)]))
        points = self._embed(labels.x, labels.serials)
        self._keep(data, posterior.extended(points, store.one_hot(labels.y), _noise(labels)))

    def amend(self, data: TrainingData, corrected: Labels, classes: Tensor) -> None:
        labels = self._own(data.store.core)
        if torch.equal(labels.serials, self._serials) and bool((labels.trust == 1).all()) and self._trusts_all:
            self._keep(data, self._posterior.with_y(data.store.one_hot(labels.y)))
        else:
            self._fit(data, labels)

    def function(self) -> ChainFunction:
        return self._function

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self._posterior, lambda x: self._embed(x, torch.full((len(x),), self._now)))

    def left_out(self, count: int) -> Array | None:
        # The shapes follow from the very labels that would be left out.
        if self._since or self._design.sees_shapes:
            return None
        return (self._residual.left_out(count) + (self._posterior.y - self._residual.y)[-count:]).float()

    def arrays(self) -> Arrays:
        scales: Arrays = {} if self._log_scales is None else {"log_scales": self._log_scales.numpy(force=True)}
        return {"since": np.array([self._since])} | scales | under("view", chain_arrays(self._view))

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        self._since = arrays["since"].item()
        self._log_scales = torch.tensor(arrays["log_scales"]) if "log_scales" in arrays else None
        self._view = load_chain(within("view", arrays), torch.tensor)
        self._fit(data, self._own(data.store.core))

    def _own(self, labels: Labels) -> Labels:
        return labels.take(labels.serials >= self._since) if self._since else labels

    def _learn_view(self, data: TrainingData, labels: Labels) -> Chain:
        design, view = self._design, data.view(self._design.base)
        labels = labels if labels.credible.all() else labels.take(labels.credible)
        latest = labels.take(slice(-_MOST_FOR_METRIC, None))
        present, classes = torch.unique(latest.y, return_inverse=True)
        if latest.size < _LEAST_FOR_METRIC or len(present) < 2:
            return view
        y = torch.nn.functional.one_hot(classes).float() - 1 / len(present)
        reduced = data.view(design.base, reduced=True)[len(view) :] if design.geometry or design.sees_shapes else ()
        if design.learns_scales:
            fields = torch.tensor(np.unique(data.columns.field, return_inverse=True)[1])
            start = torch.zeros(2, len(fields), dtype=torch.float32) if self._log_scales is None else self._log_scales
            self._log_scales = fit_log_scales(run(view, latest.x), y, design.ridge, fields, start)
            view += (Rescale(column_scales(self._log_scales, fields), torch.zeros(len(fields), dtype=torch.float32)),)
        view += reduced
        if design.sees_shapes:
            x, memberships = data.guessed()
            return view + class_shapes(run(view, x), memberships)
        if design.geometry is None:
            return view
        sample = run(view, data.sample)
        if design.geometry == "gradient":
            matrix = gradient_metric(run(view, latest.x), y, design.ridge)
        elif design.diffuses and reduced:
            # Among so many columns a metric would fit the labels too closely, and so overstate the confidence.
            return view + graph_step(sample, labels.size)
        else:
            matrix = within_class_metric(run(view, labels.x), labels.y)
        metric = Project(matrix / typical_length(sample @ matrix))
        return (*view, metric, *(graph_step(metric(sample), labels.size) if design.diffuses else ()))

    def _fit(self, data: TrainingData, labels: Labels) -> None:
        points, y = self._embed(labels.x, labels.serials), data.store.one_hot(labels.y)
        self._keep(data, Posterior.fit(self._kernel(), self._design.ridge, points, y, _noise(labels)))

    def _keep(self, data: TrainingData, posterior: Posterior) -> None:
        self._posterior, self._now, self._serials = posterior, data.store.now, self._own(data.store.core).serials
        self._trusts_all = bool((data.store.core.trust == 1).all())
        # The kernel learns what the class names leave to explain.
        self._residual, prior = posterior, data.likeness_to_names
        if prior:
            named = run(prior, self._own(data.store.core).x).double()
            unnamed = data.store.class_count - named.shape[1]
            # A label of a class without a name says nothing against the names.
            telling = (posterior.y.argmax(dim=1) < named.shape[1])[:, None]
            factor = trust(posterior, telling * (named := torch.nn.functional.pad(named, (0, unnamed))))
            self._residual, zeros = posterior.with_y(posterior.y - factor * named), named.new_zeros(unnamed).float()
            prior += (Append(zeros), Rescale(zeros.new_full((1,), factor), zeros.new_zeros(1)))
        self._function = ChainFunction(self._view + self._mean(), prior)

    def _kernel(self) -> Kernel:
        return self._design.fading or ReluNtk()

    def _embed(self, x: Tensor, serials: Tensor) -> Tensor:
        # In float64 a point does not depend on the batch it came in, so a restored member equals an unbroken one.
        points = on_sphere(run(self._view, x.double()))
        return torch.cat([points, serials[:, None]], dim=1) if self._design.fading else points

    def _mean(self) -> Chain:
        points, coefficients = self._residual.points, self._residual.coefficients
        if fading := self._design.fading:
            points, coefficients = points[:, :-1], coefficients * fading.likeness(self._now - points[:, -1:])
        return (KernelSum(points.float(), coefficients.float().contiguous()),)


def _noise(labels: Labels) -> Tensor:
    return _NOISE_AT_EVEN_ODDS * (1 / labels.trust.double() - 1)
