"""The residual network's training loss, and its minimisation."""

from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor

from labelsieve.learners.growth.network import ResidualNetwork, flattened
from labelsieve.learners.interface import Floats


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
