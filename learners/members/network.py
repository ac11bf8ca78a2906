"""Pool members that are finite ReLU networks: one trained by gradient descent, one frozen at its first weights."""

import math

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernels.ntk import Kernel, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import ChainFunction, Member, TrainingData, Uncertainty
from labelsieve.learners.members.kernel import KernelDesign, KernelMember
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.networks.seeded import normal
from labelsieve.learners.transforms.steps import Chain, Layers, Softmax, TangentSum, chain_arrays, load_chain, run
from labelsieve.learners.transforms.views import natural_view

_WIDTH = 192
_BATCH = 64
_LEARNING_RATE, _MOMENTUM = 0.05, 0.9
_PRIOR_PRECISION = 0.05
_INPUT_NOISE = 0.3
"""The length of the noise added to each replayed input, in a view where inputs have length 1."""
_STEPS_PER_LABEL = 1
_REFIT_STEPS, _MOST_STEPS = 150, 400
_AVERAGED_STEPS = 100
_RIDGE = 0.05
_MOST_FOR_WIDTHS = 600


class TrainedMember(Member[TrainingData]):
    """It predicts with a running average of its weights, and takes widths from its empirical NTK.

    That kernel is fixed at the weights of the last refit, since a posterior cannot follow a kernel that moves.
    """

    def __init__(self) -> None:
        self._view: Chain = ()
        self._posterior: Posterior | None = None

    def refit(self, data: TrainingData) -> None:
        first_fit = not self._view
        self._view = data.view(natural_view)
        if first_fit:
            layers = _random_layers(data)
            self._weights = self._average = layers._replace(last=layers.last[:0])
        self._train(data, _MOST_STEPS if first_fit else _REFIT_STEPS)
        self._anchor, self._posterior = self._average, None
        self._first_row = max(data.store.core.size - _MOST_FOR_WIDTHS, 0)

    def extend(self, data: TrainingData, labels: Labels) -> None:
        self._train(data, min(_STEPS_PER_LABEL * labels.size + 2, _MOST_STEPS))

    def function(self) -> ChainFunction:
        last = self._average.last
        return ChainFunction((*self._view, self._average, Softmax(last.new_full((1,), -1 / len(last)))))

    def uncertainty(self) -> Uncertainty:
        """Built on demand, because only the leading member is asked for widths."""
        labels = self._store.core.take(slice(self._first_row, None))
        known, y = len(self._posterior or ()), self._store.one_hot(labels.y)
        if self._posterior is None:
            self._posterior = Posterior.fit(Network(self._anchor).tangent_kernel, _RIDGE, self._embed(labels.x), y)
        elif known < labels.size:
            earlier = self._posterior.with_y(y[:known])
            self._posterior = earlier.extended(self._embed(labels.x[known:]), y[known:])
        return Uncertainty(self._posterior, self._embed)

    def arrays(self) -> Arrays:
        chain = (*self._view, self._weights, self._average, self._anchor)
        return {"first_row": np.array([self._first_row])} | chain_arrays(chain)

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        chain = load_chain({name: array for name, array in arrays.items() if name != "first_row"})
        self._view = chain[:-3]
        self._weights, self._average, self._anchor = (step for step in chain if isinstance(step, Layers))
        self._first_row, self._store = arrays["first_row"].item(), data.store

    def _embed(self, x: Tensor) -> Tensor:
        return self._anchor.tangents(run(self._view, x.double()))

    def _train(self, data: TrainingData, steps: int) -> None:
        """Stochastic gradient descent on cross-entropy, from the present weights, replaying held labels."""
        self._store = store = data.store
        random = np.random.default_rng([data.seed, store.learned])
        generator = torch.Generator().manual_seed(int(random.integers(2**62)))
        weights, average = (_with_outputs(each, store.class_count) for each in (self._weights, self._average))
        network, velocities = Network(weights), [torch.zeros_like(weight) for weight in weights]
        decay = _LEARNING_RATE / (1 - _MOMENTUM) * _PRIOR_PRECISION / max(store.core.size + store.reserve.size, 50)
        for _ in range(steps):
            batch = store.draw(_BATCH, random)
            x = run(self._view, batch.x)
            x.add_(normal(generator, *x.shape), alpha=_INPUT_NOISE / math.sqrt(x.shape[1]))
            inputs = network.layer_inputs(on_sphere(x))
            errors = network.output(inputs).softmax(dim=1) - torch.nn.functional.one_hot(batch.y, len(weights[2]))
            signals = network.signals(inputs, errors)
            for weight, mean, velocity, signal, given in zip(
                weights, average, velocities, signals, inputs, strict=True
            ):
                velocity.addmm_(signal.T, given, beta=_MOMENTUM, alpha=1 / _BATCH)
                weight.mul_(1 - decay).sub_(velocity, alpha=_LEARNING_RATE)
                mean.lerp_(weight, 1 / _AVERAGED_STEPS)
        self._weights, self._average = weights, average


class FrozenMember(KernelMember):
    """Ridge regression on the empirical NTK of an untrained network: the finite form of the closed-form kernel."""

    def __init__(self) -> None:
        super().__init__(KernelDesign())

    def _fit(self, data: TrainingData, labels: Labels) -> None:
        self._layers = _random_layers(data)
        super()._fit(data, labels)

    def _kernel(self) -> Kernel:
        return Network(self._layers).tangent_kernel

    def _embed(self, x: Tensor, serials: Tensor) -> Tensor:
        return self._layers.tangents(run(self._view, x.double()))

    def _mean(self) -> Chain:
        return (TangentSum(*self._layers, self._posterior.points.float(), self._posterior.coefficients.float()),)


def _random_layers(data: TrainingData) -> Layers:
    sizes = [len(data.columns.kind) + 1, _WIDTH, _WIDTH, 1]
    return Layers(*Network.random(sizes, torch.Generator().manual_seed(data.seed % 2**63)).weights)


def _with_outputs(layers: Layers, count: int) -> Layers:
    """A copy in which each new class has an output that starts at zero."""
    last = torch.cat([layers.last, torch.zeros(count - len(layers.last), _WIDTH, dtype=torch.float32)])
    return Layers(layers.first.clone(), layers.second.clone(), last)
