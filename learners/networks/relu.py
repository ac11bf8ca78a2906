"""A ReLU network and its empirical neural tangent kernel, computed by layers without per-example gradients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from labelsieve.learners.networks.seeded import normal


@dataclass(frozen=True)
class TangentKernel:
    """The inner product of two gradients, on rows made by `Network.tangent_features`.

    A layer's gradient is the outer product of its back-propagated signal and its input, so the kernel is the sum over
    layers of (input . input) x (signal . signal).
    """

    sizes: tuple[int, ...]
    """Columns of each layer's input and signal, in turn."""

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        products = [p @ q.T for p, q in zip(self._parts(a), self._parts(b), strict=True)]
        return _sum_over_layers(products)

    def diagonal(self, a: Tensor) -> Tensor:
        return _sum_over_layers([part.square().sum(dim=1) for part in self._parts(a)])

    def _parts(self, rows: Tensor) -> Sequence[Tensor]:
        return torch.split(rows, list(self.sizes), dim=1)


def _sum_over_layers(products: Sequence[Tensor]) -> Tensor:
    total = products[0] * products[1]
    for inputs, signals in zip(products[2::2], products[3::2], strict=True):
        total.addcmul_(inputs, signals)
    return total


@dataclass(frozen=True, eq=False)
class Network:
    """f(x) = output_scale W_n relu(... relu(W_1 x)), without biases. Any weights will do, in any one dtype."""

    weights: tuple[Tensor, ...]
    """Each is (outputs, inputs)."""
    output_scale: float = 1.0

    @classmethod
    def random(cls, sizes: Sequence[int], generator: torch.Generator, output_scale: float = 1.0) -> Self:
        """`sizes` runs from inputs to outputs. With width m, hidden weights are N(0, 2/m) and the last N(0, 1/m)."""
        shapes = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
        variances = [2 / outputs for outputs, _ in shapes[:-1]] + [1 / sizes[-2]]
        weights = (
            normal(generator, *shape) * math.sqrt(variance) for shape, variance in zip(shapes, variances, strict=True)
        )
        return cls(tuple(weights), output_scale)

    def __call__(self, x: Tensor) -> Tensor:
        return self.output(self.layer_inputs(x))

    def layer_inputs(self, x: Tensor) -> list[Tensor]:
        inputs = [x.to(self.weights[0].dtype)]
        for weight in self.weights[:-1]:
            inputs.append((inputs[-1] @ weight.T).relu_())
        return inputs

    def output(self, layer_inputs: Sequence[Tensor]) -> Tensor:
        return layer_inputs[-1] @ self.weights[-1].T * self.output_scale

    def signals(self, layer_inputs: Sequence[Tensor], output_signal: Tensor) -> list[Tensor]:
        """Back-propagate (n, outputs) to each layer's output. A layer's summed gradient is signal' input."""
        signals = [output_signal]
        for weight, activations in zip(self.weights[:0:-1], layer_inputs[:0:-1], strict=True):
            signals.append((signals[-1] @ weight).mul_(activations.sign()))
        return signals[::-1]

    def tangent_features(self, x: Tensor) -> Tensor:
        """Rows for `tangent_kernel`: the gradient of f / output_scale in factored form.

        Several outputs share one kernel, that of their sum over the root of their number.
        """
        inputs = self.layer_inputs(x)
        outputs = len(self.weights[-1])
        signals = self.signals(inputs, inputs[0].new_full((len(x), outputs), outputs**-0.5))
        return torch.cat([part for layer in zip(inputs, signals, strict=True) for part in layer], dim=1)

    @property
    def tangent_kernel(self) -> TangentKernel:
        return TangentKernel(tuple(size for weight in self.weights for size in weight.shape[::-1]))
