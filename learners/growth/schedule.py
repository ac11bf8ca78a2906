"""When a residual network trains, when it grows, and when it stops growing."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.growth.layer_insertion import insert_by_derivative
from labelsieve.learners.growth.network import ResidualNetwork, TrainingLoss
from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.options import GrowthOptions

Insert = Callable[[ResidualNetwork, TrainingLoss], ResidualNetwork | None]

_FIRST_DEPTH = 2
_VALIDATION_EVERY = 5
_ROUND_SHARE = 0.1
_STEPS = 20
_LEAST_PROGRESS = 0.05
_MOST_REFUSALS = 3
_PRIOR_PRECISION = 4.0
"""Of each weight. Times the variance of the noise, it is the weight decay and the posterior's ridge."""
_LEAST_NOISE = 1e-3
_MOST_FOR_WIDTHS = 600


@dataclass(frozen=True, eq=False)
class GrowingNetwork:
    """Inputs are rows of length about 1, and outputs have variance about 1. It is immutable.

    >>> x = torch.linspace(-1, 1, 100)[:, None]
    >>> growing = GrowingNetwork.start(inputs=1, options=Settings().model.growth, seed=0)
    >>> for _ in range(6):
    ...     growing = growing.after_round(x, torch.sin(3 * x), serials=torch.arange(100), learned=100)
    >>> (growing.network(x) - torch.sin(3 * x)).square().mean().item() < 0.1
    True
    """

    options: GrowthOptions
    network: ResidualNetwork
    noise: float = 0.5
    next_round: int = 0
    """The number of labels learned at which it next trains."""
    refusals: int = 0
    """Layers in a row that were tried and did not pay."""
    rests_until: int = 0
    """The number of labels learned before which no layer is tried."""

    @classmethod
    def start(cls, inputs: int, options: GrowthOptions, seed: int) -> Self:
        generator = torch.Generator().manual_seed(seed % 2**63)
        return cls(options, ResidualNetwork.sparse(inputs, 1, options.width, options.density, generator))

    @property
    def growths(self) -> int:
        return self.network.depth - _FIRST_DEPTH

    def after_round(
        self, x: Tensor, y: Tensor, serials: Tensor, learned: int, insert: Insert = insert_by_derivative
    ) -> Self:
        """Train on the held labels, and try a new layer if validation loss has stalled since the last round.

        `learned` counts all labels so far. Every fifth serial validates, and is never trained on.
        """
        held_out = serials % _VALIDATION_EVERY == _VALIDATION_EVERY - 1
        if held_out.all():
            held_out = ~held_out
        training = TrainingLoss(x[~held_out], y[~held_out], _PRIOR_PRECISION * self.noise)
        before = self.network.with_outputs(y.shape[1])
        gap = max(self.options.stall_labels, int(_ROUND_SHARE * len(x)))
        state = replace(self, network=training.minimised(before, _STEPS), next_round=learned + gap)
        if not held_out.any():
            return state
        # The labels that validate have grown too, so the earlier network is judged again on the same ones.
        validation = TrainingLoss(x[held_out], y[held_out], decay=0.0)
        stalled = validation(state.network) > (1 - _LEAST_PROGRESS) * validation(before)
        if stalled and before.depth < self.options.max_depth and learned >= self.rests_until:
            state = state._after_trial(training, validation, learned, insert)
        # Training error understates the noise, and validation error counts the network's own faults as noise.
        noise = math.sqrt(training.mean_error(state.network) * validation.mean_error(state.network))
        return replace(state, noise=min(max(noise, _LEAST_NOISE), 1.0))

    def posterior(self, x: Tensor, y: Tensor) -> tuple[Posterior, Callable[[Tensor], Tensor]]:
        """Over the gradient features of the latest labels, and the map from inputs to those features.

        Growth and training change the features, so it is built anew.
        """
        network = replace(self.network, weights=tuple(weight.double() for weight in self.network.weights))
        kernel, features = network.tangent_kernel, network.tangent_features(x[-_MOST_FOR_WIDTHS:])
        # Scaled so that prior variances are about 1, as they are in every other posterior.
        variance = float(kernel.diagonal(features).mean())
        scale, ridge = variance**-0.25, _PRIOR_PRECISION * self.noise / variance
        posterior = Posterior.fit(kernel, ridge, features * scale, y[-_MOST_FOR_WIDTHS:])
        return posterior, lambda rows: network.tangent_features(rows) * scale

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "noise": np.array([self.noise]),
            "counts": np.array([len(self.network.weights), self.next_round, self.refusals, self.rests_until]),
        }
        for layer, (weight, connected) in enumerate(zip(self.network.weights, self.network.connections, strict=True)):
            arrays |= {
                f"weights/{layer}": weight.numpy(force=True),
                f"connections/{layer}": connected.numpy(force=True),
            }
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, options: GrowthOptions) -> Self:
        layers, *counts = arrays["counts"].tolist()
        weights, connections = (
            tuple(torch.tensor(arrays[f"{part}/{layer}"]) for layer in range(layers))
            for part in ("weights", "connections")
        )
        return cls(options, ResidualNetwork(weights, connections), arrays["noise"].item(), *counts)

    def _after_trial(self, training: TrainingLoss, validation: TrainingLoss, learned: int, insert: Insert) -> Self:
        """A layer stays only if it does better than the same training without it."""
        grown, unchanged = insert(self.network, training), training.minimised(self.network, _STEPS)
        if grown and validation(grown := training.minimised(grown, _STEPS)) < validation(unchanged):
            return replace(self, network=grown, refusals=0)
        if self.refusals + 1 < _MOST_REFUSALS:
            return replace(self, network=unchanged, refusals=self.refusals + 1)
        return replace(self, network=unchanged, refusals=0, rests_until=2 * learned)
