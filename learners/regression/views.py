"""How each kernel member of the regression pool sees the inputs, and which metrics it may learn on them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Columns
from labelsieve.learners.kernels.metric_family import MetricFamily
from labelsieve.learners.transforms.steps import Chain, Project, Ramps, Rescale, Squash, run
from labelsieve.learners.transforms.views import reduction, standard_view, typical_length

View = Callable[[Columns, Tensor], tuple[Chain, MetricFamily]]

_SOFT_KNEE, _TAIL_SLOPE = 6.0, 0.02
_ROUNDING = 1e-4
_MOST_ROTATED = 32
_RAMPS = 8
_WHOLE_RANGE = 4.0


def sized_view(columns: Columns, sample: Tensor) -> Chain:
    """Skewed positive numbers, such as counts and prices, count about as their logarithms. Others are softened."""
    if len(sample) < 2:
        return standard_view(columns, sample)
    number = torch.tensor(columns.kind == "number")
    zero = torch.tensor(-columns.centre / columns.scale).clamp(-1e4, 1e4).float()
    centred, size = sample - sample.mean(dim=0), sample - zero
    skewed = centred.pow(3).mean(dim=0) > centred.square().mean(dim=0) ** 1.5
    skewed &= number & (size.amin(dim=0) > -_ROUNDING) & (zero > -_SOFT_KNEE)
    usual = size.where(size > _ROUNDING, torch.nan).nanmedian(dim=0).values.nan_to_num(1.0)
    # size / (size + usual) is the logistic function of a logarithm, and has no pole at 0.
    linear_gain = torch.where(number, _TAIL_SLOPE * skewed.float(), 1.0)
    squash = Squash(zero.where(skewed, 0.0), usual.where(skewed, _SOFT_KNEE), number.float(), linear_gain)
    gain = torch.where(number, 1 / squash(sample).std(dim=0).clamp(min=0.02), 1.0)
    squash = squash._replace(bounded_gain=number * gain, linear_gain=linear_gain * gain)
    return (squash, *standard_view(columns, squash(sample)))


def scaled_view(columns: Columns, sample: Tensor) -> tuple[Chain, MetricFamily]:
    return sized_view(columns, sample), MetricFamily(_groups(columns), rotates=False)


def rotated_view(columns: Columns, sample: Tensor) -> tuple[Chain, MetricFamily]:
    """Any linear map can be learned. Many columns are first reduced to their leading principal components."""
    view, groups = sized_view(columns, sample), _groups(columns)
    if len(groups) > _MOST_ROTATED:
        view += reduction(run(view, sample))
        seen = run(view, sample)
        components = torch.linalg.eigh(seen.T @ seen).eigenvectors[:, -_MOST_ROTATED:]
        view, groups = (*view, Project(components.contiguous())), torch.zeros(_MOST_ROTATED, dtype=torch.int64)
    return view, MetricFamily(groups, rotates=True)


def stepped_view(columns: Columns, sample: Tensor) -> tuple[Chain, MetricFamily]:
    """Each number becomes ramps between its quantiles, so that a threshold is as easy to learn as for a tree."""
    view, number = standard_view(columns, sample), torch.tensor(columns.kind == "number")
    seen = run(view, sample)
    edges = seen[:, number].quantile(torch.linspace(0, 1, _RAMPS + 1, dtype=torch.float32), dim=0)
    rise = (edges[1:] - edges[:-1]).flatten()
    height = typical_length(seen[:, number]) * (6 / _RAMPS / int(number.sum())) ** 0.5
    indices, others = torch.arange(len(number)), torch.ones(int((~number).sum()), dtype=torch.float32)
    ramps = Ramps(
        torch.cat([indices[number].repeat(_RAMPS), indices[~number]]).float(),
        torch.cat([edges[:-1].flatten(), -_WHOLE_RANGE * others]),
        torch.cat([edges[1:].flatten(), _WHOLE_RANGE * others]),
        torch.cat([torch.where(rise > 1e-6, height / rise, 0.0), others]),
    )
    centring = Rescale(torch.ones(len(ramps.low), dtype=torch.float32), -ramps(seen).mean(dim=0))
    return (*view, ramps, centring), MetricFamily(_groups(columns)[ramps.column.long()], rotates=False)


def _groups(columns: Columns) -> Tensor:
    """A text or a vector has one scale, and every other column its own."""
    keys = np.where(np.isin(columns.kind, ("text", "vector")), -1 - columns.field, np.arange(len(columns.field)))
    return torch.tensor(np.unique(keys, return_inverse=True)[1])
