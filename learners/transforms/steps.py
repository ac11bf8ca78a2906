"""The steps from encoded events to class scores. A chain of them is all that a scorer needs of a pool member.

Each step is a tuple of float32 arrays, so one pair of functions stores them all. They are tensors in the learner and
numpy arrays in a scorer. The steps before the last make a view of the inputs, in the precision of what they are given.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.arrays import (
    Array,
    Place,
    by_rows,
    cast,
    lengths,
    library_of,
    like,
    multiply_add,
    placed,
    softmax,
    squared_lengths,
    to_numpy,
)
from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernels.multiquadric import Metric, Multiquadric
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.kernels.ntk_sum import NtkSum
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.networks.residual import forward_pass
from labelsieve.learners.trees.ensemble import Trees

NEIGHBOURS = 6
_WIDE = 128
_INDEX_MASK = 2**11 - 1
_CACHED_VALUES = 2**17
"""Events are compared with stored points in blocks of this many pairs, which stay in the processor's cache."""


class Rescale(NamedTuple):
    scale: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        return multiply_add(x, self.scale, self.shift)


class _SquashArrays(NamedTuple):
    median: Array
    spread: Array
    bounded_gain: Array
    linear_gain: Array


class Squash(_SquashArrays):
    """Mixes each column with a bounded function of it, which tames heavy tails much as ranks would."""

    def __call__(self, x: Array) -> Array:
        if self._few is None:
            deviation = x - self.median
            return multiply_add(x, self.linear_gain, deviation / (abs(deviation) + self.spread) * self.bounded_gain)
        (columns, narrow), mixed = self._few, x * self.linear_gain
        mixed[:, columns] = narrow(x[:, columns])
        return mixed

    @cached_property
    def _few(self) -> tuple[Array, Squash] | None:
        """Beside a text or a vector, only a few columns have a bounded part."""
        columns = np.flatnonzero(to_numpy(self.bounded_gain))
        if len(self.median) < _WIDE + 4 * len(columns):
            return None
        rows = like(self.median, columns, "int64")
        return rows, Squash(*(part[rows] for part in self))


class Project(NamedTuple):
    matrix: Array

    def __call__(self, x: Array) -> Array:
        return x @ like(x, self.matrix)


class Normalise(NamedTuple):
    length: Array

    def __call__(self, x: Array) -> Array:
        return x * (self.length / lengths(x).clip(min=1e-12))


class Append(NamedTuple):
    """Further columns, the same for every event."""

    values: Array

    def __call__(self, x: Array) -> Array:
        return _beside(x, library_of(x).broadcast_to(like(x, self.values), (len(x), len(self.values))))


class Ramps(NamedTuple):
    """Each output follows one column from `low` to `high`, and is level outside."""

    column: Array
    low: Array
    high: Array
    slope: Array

    def __call__(self, x: Array) -> Array:
        return (x[:, cast(self.column, "int64")].clip(self.low, self.high) - self.low) * self.slope


class Stretch(NamedTuple):
    """Lengthens a few orthonormal directions, each by a share of itself, and leaves the rest."""

    directions: Array
    shares: Array

    def __call__(self, x: Array) -> Array:
        directions = like(x, self.directions)
        return x + (x @ directions * self.shares) @ directions.T


class Diffuse(NamedTuple):
    """Appends the graph coordinates of the nearest unlabelled events."""

    anchors: Array
    coordinates: Array

    def __call__(self, x: Array) -> Array:
        rows, weights = nearest(x, like(x, self.anchors))
        located = (weights[:, None] @ like(x, self.coordinates)[rows])[:, 0]
        return _beside(x, located) * 0.5**0.5


class Gaussians(NamedTuple):
    """Appends how likely each class is, under one Gaussian for each in the span of `basis`."""

    basis: Array
    whiteners: Array
    """(dimensions, classes x dimensions)"""
    shifts: Array
    offsets: Array
    gain: Array

    def __call__(self, x: Array) -> Array:
        return _beside(x, self.memberships(x) * self.gain) * 0.5**0.5

    def memberships(self, x: Array) -> Array:
        """(n, classes) Probabilities less their mean."""
        basis, whiteners, shifts, offsets, _ = (like(x, part) for part in self)
        whitened = whiteners.T @ (x @ basis).T
        whitened += shifts[:, None]
        whitened *= whitened
        logits = offsets[:, None] - whitened.reshape(len(offsets), len(whiteners), len(x)).sum(axis=1)
        return (softmax(logits) - 1 / len(offsets)).T


class _KernelArrays(NamedTuple):
    points: Array
    coefficients: Array


class KernelSum(_KernelArrays):
    """The mean of a posterior over the closed-form NTK."""

    def __call__(self, x: Array) -> Array:
        return by_blocks(self._sum, x, len(self.points))

    @cached_property
    def _sum(self) -> NtkSum:
        return NtkSum(self.points[None], self.coefficients[None])


class MetricSum(NamedTuple):
    """The mean of a posterior over `Multiquadric`, under a learned metric and at the time `now`."""

    scales: Array
    rotation: Array
    time_scales: Array
    now: Array
    points: Array
    coefficients: Array

    def __call__(self, x: Array) -> Array:
        return self.similarities(x) @ self.coefficients

    def similarities(self, x: Array) -> Array:
        return Multiquadric()(Metric(self.scales, self.rotation, self.time_scales)(x, self.now), self.points)


class Layers(NamedTuple):
    """A network with two hidden layers."""

    first: Array
    second: Array
    last: Array

    def __call__(self, x: Array) -> Array:
        return Network(self)(on_sphere(x))

    def tangents(self, x: Array) -> Array:
        """float64 rows for the network's tangent kernel, scaled so that each is 1 against itself."""
        network = Network(tuple(cast(weight, "float64") for weight in self))
        features = network.tangent_features(on_sphere(x))
        return features * network.tangent_kernel.diagonal(features).clip(min=1e-12)[:, None] ** -0.25


class Softmax(NamedTuple):
    """From logits to probabilities less their mean, which is the scale of the other members' scores."""

    shift: Array

    def __call__(self, x: Array) -> Array:
        return (softmax(by_rows(x.T)) + self.shift).T


class TangentSum(NamedTuple):
    """The mean of a posterior over the tangent kernel of a network with two hidden layers."""

    first: Array
    second: Array
    last: Array
    points: Array
    coefficients: Array

    def __call__(self, x: Array) -> Array:
        layers = Layers(self.first, self.second, self.last)
        return Network(layers).tangent_kernel(cast(layers.tangents(x), "float32"), self.points) @ self.coefficients


class ResidualLayers(NamedTuple):
    """A residual network of any depth. `inner` stacks the layers between its first and its last."""

    first: Array
    inner: Array
    last: Array

    def __call__(self, x: Array) -> Array:
        return forward_pass((self.first, *self.inner, self.last), x).sums[-1]


_ViewStep = Rescale | Squash | Project | Stretch | Diffuse | Gaussians | Ramps | Append | Normalise
Step = _ViewStep | KernelSum | MetricSum | TangentSum | Layers | ResidualLayers | Softmax | Trees
Chain = tuple[Step, ...]
_STEPS: Mapping[str, type[Step]] = {kind.__name__: kind for kind in get_args(Step)}


def run(chain: Chain, x: Array) -> Array:
    for step in chain:
        x = step(x)
    return x


def nearest(x: Array, anchors: Array) -> tuple[Array, Array]:
    """Each row's nearest anchors, and weights that sum to 1. The furthest has none, so ties cause no jumps."""
    count, squared = min(NEIGHBOURS + 2, len(anchors)), squared_lengths(anchors)
    found = []
    for block in in_blocks(x, len(anchors)):
        squares = (-2 * block) @ anchors.T
        squares += squared
        found.append(_least(to_numpy(squares), count))
    distances, rows = map(np.concatenate, zip(*found, strict=True))
    weights = distances[:, -1:] - distances + 1e-6
    return like(x, rows, "int64"), like(x, weights / weights.sum(axis=1, keepdims=True))


def _least(values: NDArray[np.floating], count: int) -> tuple[NDArray[np.floating], NDArray[np.integer]]:
    """Each row's smallest in rising order, and their columns. It overwrites `values`, and rounds float32 to 13 bits."""
    if values.shape[1] > _INDEX_MASK:
        columns = values.argsort(axis=1)[:, :count]
        return np.take_along_axis(values, columns, axis=1), columns
    # Each value carries its column in its last bits, since numpy selects plain numbers with vector instructions.
    bits = values.view(f"i{values.itemsize}")
    bits &= ~_INDEX_MASK
    bits |= np.arange(values.shape[1], dtype=bits.dtype)
    values.partition(count - 1, axis=1)
    least = np.sort(values[:, :count], axis=1)
    return least, least.view(bits.dtype) & _INDEX_MASK


def chain_arrays(chain: Chain) -> Arrays:
    return {
        f"{position}/{type(step).__name__}/{name}": to_numpy(array)
        for position, step in enumerate(chain)
        for name, array in step._asdict().items()
    }


def load_chain(arrays: Arrays, place: Place = np.asarray) -> Chain:
    steps: dict[tuple[int, str], dict[str, Array]] = {}
    for key, array in arrays.items():
        position, kind, name = key.split("/")
        if array.dtype != np.float32:
            raise ValueError(f"{key} does not hold float32 values")
        steps.setdefault((int(position), kind), {})[name] = array
    return placed(tuple(_STEPS[kind](**steps[position, kind]) for position, kind in sorted(steps)), place)


def in_blocks(x: Array, stored: int) -> list[Array]:
    rows = max(_CACHED_VALUES // max(stored, 1), 16)
    return [x[start : start + rows] for start in range(0, len(x), rows)] if len(x) > rows else [x]


def by_blocks(function: Callable[[Array], Array], x: Array, stored: int) -> Array:
    """For a function that treats each row by itself."""
    if len(x) * stored <= _CACHED_VALUES:
        return function(x)
    return library_of(x).concatenate([function(block) for block in in_blocks(x, stored)])


def _beside(x: Array, further: Array) -> Array:
    return library_of(x).concatenate([x, further], axis=1)
