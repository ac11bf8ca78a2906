"""A sparse residual network into which a layer can be inserted without changing its outputs, and its training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy
import torch
from torch import Tensor

from labelsieve.learners.interface import Floats
from labelsieve.learners.networks.relu import TangentKernel
from labelsieve.learners.networks.residual import INPUT_GAIN, ForwardPass, forward_pass
from labelsieve.learners.networks.seeded import normal, uniform


def _slope(z: Tensor) -> Tensor:
    gate = z.sigmoid()
    return 2 * gate * (1 + z * (1 - gate)) + z.tanh().square() - 1


class Signals(NamedTuple):
    """A backward pass: the gradient of some function of the output, for each row."""

    sums: list[Tensor]
    """With respect to each layer's sums. A layer's gradient is signal' input."""
    states: list[Tensor]
    """With respect to the state after each hidden layer."""


@dataclass(frozen=True, eq=False)
class ResidualNetwork:
    """`forward_pass` says what it computes."""

    weights: tuple[Tensor, ...]
    """Each is (outputs, inputs + 1), with the biases last."""
    connections: tuple[Tensor, ...]
    """True where a weight exists. The others are 0 and stay so."""

    @classmethod
    def sparse(cls, inputs: int, outputs: int, width: int, density: float, generator: torch.Generator) -> Self:
        """Two hidden layers, in which each input feeds the share `density` of the neurons."""
        fed = max(1, round(density * width))
        weights, connections = [], []
        for size, spread in ((inputs, density**-0.5 / INPUT_GAIN), (width, 0.5 * fed**-0.5)):
            connected = uniform(generator, width, size + 1).argsort(dim=0) < fed
            connected[:, -1] = True
            weight = normal(generator, width, size + 1)
            weights.append(weight * weight.new_tensor([spread] * size + [0.5]) * connected)
            connections.append(connected)
        weights.append(torch.zeros(outputs, width + 1, dtype=torch.float32))
        return cls(tuple(weights), (*connections, torch.ones(outputs, width + 1, dtype=torch.bool)))

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.weights) - 1

    def __call__(self, x: Tensor) -> Tensor:
        output: Tensor = self.trace(x).sums[-1]
        return output

    def trace(self, x: Tensor) -> ForwardPass:
        return forward_pass(self.weights, x)

    def signals(self, trace: ForwardPass, output_signal: Tensor) -> Signals:
        sums, states = [output_signal], [output_signal @ self.weights[-1][:, :-1]]
        for layer in range(self.depth - 1, 0, -1):
            sums.append(states[-1] * _slope(trace.sums[layer]))
            states.append(states[-1].addmm(sums[-1], self.weights[layer][:, :-1]))
        sums.append(states[-1] * (1 - trace.inputs[1][:, :-1].square()))
        return Signals(sums[::-1], states[::-1])

    def inserted(self, position: int, weight: Tensor, neurons: Tensor) -> Self:
        """With a new layer after hidden layer `position`, of which the `neurons` marked True are connected."""
        connected, at = neurons[:, None].expand_as(weight), position + 1
        return replace(
            self,
            weights=(*self.weights[:at], weight * connected, *self.weights[at:]),
            connections=(*self.connections[:at], connected, *self.connections[at:]),
        )

    def with_outputs(self, count: int) -> Self:
        """With further outputs, which start at 0."""
        last = torch.nn.functional.pad(self.weights[-1], (0, 0, 0, count - len(self.weights[-1])))
        connections = (*self.connections[:-1], torch.ones_like(last, dtype=torch.bool))
        return replace(self, weights=(*self.weights[:-1], last), connections=connections)

    def tangent_features(self, x: Tensor) -> Tensor:
        """Rows for `tangent_kernel`, as in `Network`. Absent connections count too: they are what it cannot know."""
        trace, outputs = self.trace(x), len(self.weights[-1])
        signals = self.signals(trace, torch.full_like(trace.sums[-1], outputs**-0.5))
        return torch.cat([part for layer in zip(trace.inputs, signals.sums, strict=True) for part in layer], dim=1)

    @property
    def tangent_kernel(self) -> TangentKernel:
        return TangentKernel(tuple(size for weight in self.weights for size in weight.shape[::-1]))

    def with_flat_weights(self, flat: Tensor) -> Self:
        parts = flat.split_with_sizes([weight.numel() for weight in self.weights])
        return replace(self, weights=tuple(part.view_as(old) for part, old in zip(parts, self.weights, strict=True)))


def flattened(layers: Sequence[Tensor]) -> Tensor:
    return torch.cat([layer.flatten() for layer in layers])


@dataclass(frozen=True, eq=False)
class TrainingLoss:
    """J = (sum of squared errors + decay x sum of squared weights) / 2."""

    x: Tensor
    y: Tensor
    decay: float

    def __call__(self, network: ResidualNetwork) -> float:
        return self._value(network(self.x) - self.y, flattened(network.weights))

    def mean_error(self, network: ResidualNetwork) -> float:
        return float((network(self.x) - self.y).square().mean())

    def with_gradient(self, network: ResidualNetwork) -> tuple[float, Tensor]:
        """The gradient is flat, and covers absent connections too."""
        trace, weights = network.trace(self.x), flattened(network.weights)
        errors = trace.sums[-1] - self.y
        layers = zip(network.signals(trace, errors).sums, trace.inputs, strict=True)
        gradient = flattened([signal.T @ inputs for signal, inputs in layers])
        return self._value(errors, weights), gradient.add_(weights, alpha=self.decay)

    def minimised(self, network: ResidualNetwork, steps: int) -> ResidualNetwork:
        """After about `steps` full-batch evaluations of L-BFGS, which never raises the loss."""
        start, free = flattened(network.weights), flattened(network.connections).nonzero()[:, 0]

        def network_at(values: Floats) -> ResidualNetwork:
            return network.with_flat_weights(start.index_copy(0, free, torch.tensor(values, dtype=start.dtype)))

        def objective(values: Floats) -> tuple[float, Floats]:
            value, gradient = self.with_gradient(network_at(values))
            return value, gradient[free].numpy(force=True).astype(np.float64)

        limits = {"maxfun": steps, "maxiter": steps}
        return network_at(
            scipy.optimize.minimize(
                objective, start[free].numpy(force=True), jac=True, method="L-BFGS-B", options=limits
            ).x
        )

    def _value(self, errors: Tensor, weights: Tensor) -> float:
        return (float(errors.square().sum()) + self.decay * float(weights @ weights)) / 2
