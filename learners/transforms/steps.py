"""The steps from encoded events to class scores. A chain of them is all that a scorer needs of a pool member.

Each step is a tuple of float32 tensors, so one pair of functions stores them all. The steps before the last make a
view of the inputs, and compute in the precision of what they are given.
"""

from collections.abc import Mapping
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from labelsieve.learners.growth.network import ResidualNetwork
from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernels.multiquadric import Metric, Multiquadric
from labelsieve.learners.kernels.ntk import chords, on_sphere, quick_ntk
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.trees.ensemble import Trees

NEIGHBOURS = 6
_INDEX_MASK = 2**11 - 1
_CACHED_VALUES = 2**17
"""Events are compared with stored points in blocks of this many pairs, which stay in the processor's cache."""


class Rescale(NamedTuple):
    scale: Tensor
    shift: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x, self.scale)


class Squash(NamedTuple):
    """Mixes each column with a bounded function of it, which tames heavy tails much as ranks would."""

    median: Tensor
    spread: Tensor
    bounded_gain: Tensor
    linear_gain: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        deviation = x - self.median
        return deviation.div_(deviation.abs().add_(self.spread)).mul_(self.bounded_gain).addcmul_(x, self.linear_gain)


class Project(NamedTuple):
    matrix: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x @ self.matrix.to(x.dtype)


class Normalise(NamedTuple):
    length: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.nn.functional.normalize(x).mul_(self.length)


class Append(NamedTuple):
    """Further columns, the same for every event."""

    values: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.values.to(x.dtype).expand(len(x), -1)], dim=1)


class Ramps(NamedTuple):
    """Each output follows one column from `low` to `high`, and is level outside."""

    column: Tensor
    low: Tensor
    high: Tensor
    slope: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x[:, self.column.long()].clamp_(self.low, self.high).sub_(self.low).mul_(self.slope)


class Stretch(NamedTuple):
    """Lengthens a few orthonormal directions, each by a share of itself, and leaves the rest."""

    directions: Tensor
    shares: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        directions = self.directions.to(x.dtype)
        return torch.addmm(x, (x @ directions).mul_(self.shares), directions.T)


class Diffuse(NamedTuple):
    """Appends the graph coordinates of the nearest unlabelled events."""

    anchors: Tensor
    coordinates: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        rows, weights = nearest(x, self.anchors.to(x.dtype))
        located = embedding_bag(rows, self.coordinates.to(x.dtype), mode="sum", per_sample_weights=weights)
        return torch.cat([x, located], dim=1).mul_(0.5**0.5)


class Gaussians(NamedTuple):
    """Appends how likely each class is, under one Gaussian for each in the span of `basis`."""

    basis: Tensor
    whiteners: Tensor
    """(dimensions, classes x dimensions)"""
    shifts: Tensor
    offsets: Tensor
    gain: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.memberships(x).mul_(self.gain)], dim=1).mul_(0.5**0.5)

    def memberships(self, x: Tensor) -> Tensor:
        """(n, classes) Probabilities less their mean."""
        basis, whiteners, shifts, offsets, _ = (part.to(x.dtype) for part in self)
        whitened = torch.addmm(shifts[:, None], whiteners.T, (x @ basis).T).square_()
        logits = offsets[:, None] - whitened.view(len(offsets), len(whiteners), len(x)).sum(dim=1)
        return logits.softmax(dim=0).sub_(1 / len(offsets)).T


class KernelSum(NamedTuple):
    """The mean of a posterior over the closed-form NTK."""

    points: Tensor
    coefficients: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        # With few classes, the product is several times quicker this way round.
        by_class = self.coefficients.T.contiguous()
        blocks = in_blocks(on_sphere(x), len(self.points))
        return torch.cat([(by_class @ quick_ntk(chords(block, self.points)).T).T for block in blocks])


class MetricSum(NamedTuple):
    """The mean of a posterior over `Multiquadric`, under a learned metric and at the time `now`."""

    scales: Tensor
    rotation: Tensor
    time_scales: Tensor
    now: Tensor
    points: Tensor
    coefficients: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return self.similarities(x) @ self.coefficients

    def similarities(self, x: Tensor) -> Tensor:
        return Multiquadric()(Metric(self.scales, self.rotation, self.time_scales)(x, self.now), self.points)


class Layers(NamedTuple):
    """A network with two hidden layers."""

    first: Tensor
    second: Tensor
    last: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return Network(self)(on_sphere(x))

    def tangents(self, x: Tensor) -> Tensor:
        """float64 rows for the network's tangent kernel, scaled so that each is 1 against itself."""
        network = Network(tuple(weight.double() for weight in self))
        features = network.tangent_features(on_sphere(x))
        return features * network.tangent_kernel.diagonal(features).clamp(min=1e-12)[:, None] ** -0.25


class Softmax(NamedTuple):
    """From logits to probabilities less their mean, which is the scale of the other members' scores."""

    shift: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        # Torch is slow along a short last axis.
        return x.T.contiguous().softmax(dim=0).add_(self.shift).T


class TangentSum(NamedTuple):
    """The mean of a posterior over the tangent kernel of a network with two hidden layers."""

    first: Tensor
    second: Tensor
    last: Tensor
    points: Tensor
    coefficients: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        layers = Layers(self.first, self.second, self.last)
        return Network(layers).tangent_kernel(layers.tangents(x).float(), self.points) @ self.coefficients


class ResidualLayers(NamedTuple):
    """A residual network of any depth. `inner` stacks the layers between its first and its last."""

    first: Tensor
    inner: Tensor
    last: Tensor

    @classmethod
    def of(cls, network: ResidualNetwork, output_scale: float = 1.0) -> ResidualLayers:
        first, *inner, last = network.weights
        return cls(first, torch.stack(inner), last * output_scale)

    def __call__(self, x: Tensor) -> Tensor:
        return ResidualNetwork((self.first, *self.inner, self.last), connections=())(x)


_ViewStep = Rescale | Squash | Project | Stretch | Diffuse | Gaussians | Ramps | Append | Normalise
Step = _ViewStep | KernelSum | MetricSum | TangentSum | Layers | ResidualLayers | Softmax | Trees
Chain = tuple[Step, ...]
_STEPS: Mapping[str, type[Step]] = {kind.__name__: kind for kind in get_args(Step)}


def run(chain: Chain, x: Tensor) -> Tensor:
    for step in chain:
        x = step(x)
    return x


def nearest(x: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's nearest anchors, and weights that sum to 1. The furthest has none, so ties cause no jumps."""
    count, lengths = min(NEIGHBOURS + 2, len(anchors)), anchors.square().sum(dim=1)
    blocks = in_blocks(x, len(anchors))
    found = [_least(torch.addmm(lengths, block, anchors.T, alpha=-2), count) for block in blocks]
    distances, rows = map(torch.cat, zip(*found, strict=True))
    weights = (distances[:, -1:] - distances).add_(1e-6)
    return rows, weights / weights.sum(dim=1, keepdim=True)


def _least(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk` of the smallest, in half the time. It overwrites `values`, and rounds float32 to 13 bits."""
    if values.dtype != torch.float32 or values.shape[1] > _INDEX_MASK:
        return values.topk(count, dim=1, largest=False)
    # Each value carries its column in its last bits, since numpy selects plain numbers with vector instructions.
    values.view(torch.int32).bitwise_and_(~_INDEX_MASK).bitwise_or_(torch.arange(values.shape[1], dtype=torch.int32))
    marked = values.numpy(force=True)
    marked.partition(count - 1, axis=1)
    least = torch.tensor(np.sort(marked[:, :count], axis=1))
    return least, (least.view(torch.int32) & _INDEX_MASK).long()


def chain_arrays(chain: Chain) -> Arrays:
    return {
        f"{position}/{type(step).__name__}/{name}": tensor.numpy(force=True)
        for position, step in enumerate(chain)
        for name, tensor in step._asdict().items()
    }


def load_chain(arrays: Arrays) -> Chain:
    steps: dict[tuple[int, str], dict[str, Tensor]] = {}
    for key, array in arrays.items():
        position, kind, name = key.split("/")
        if array.dtype != np.float32:
            raise ValueError(f"{key} does not hold float32 values")
        steps.setdefault((int(position), kind), {})[name] = torch.tensor(array)
    return tuple(_STEPS[kind](**steps[position, kind]) for position, kind in sorted(steps))


def in_blocks(x: Tensor, stored: int) -> tuple[Tensor, ...]:
    rows = max(_CACHED_VALUES // max(stored, 1), 16)
    return torch.split(x, rows) if len(x) > rows else (x,)
