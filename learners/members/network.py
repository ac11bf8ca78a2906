"""Pool members that are finite ReLU networks: one trained by gradient descent, one frozen at its first weights."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.kernels.ntk import Kernel, on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import Member, TrainingData, Uncertainty
from labelsieve.learners.members.kernel import KernelDesign, KernelMember
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.networks.seeded import normal, random_network
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import Chain, Layers, Softmax, TangentSum, chain_arrays, load_chain, run
from labelsieve.learners.transforms.views import natural_view

_WIDTH = 192
_BATCH, _MOST_BATCHES_AT_ONCE, _MOST_VALUES_AT_ONCE = 128, 16, 2**22
_LEARNING_RATE, _DECAY, _SQUARES_RATE = 0.006, 7e-4, 0.01
_INPUT_NOISE, _NOISE_PROBES = 0.5, 128
"""The length of the noise added to each replayed input, beside the usual distance from one label to the next."""
_STEPS_PER_LABEL = 0.5
_FIRST_STEPS, _REFIT_STEPS, _AMENDING_STEPS, _MOST_STEPS = 400, 100, 200, 10_000
_LEAST_AVERAGED, _AVERAGED_STEPS_PER_LABEL = 100, 0.03
_MOST_ERROR = 2.0
"""A wild number pulls no harder than one this far off."""
_RIDGE = 0.05
_MOST_FOR_WIDTHS = 600


class NetworkMember(Member[TrainingData]):
    """It replays all labels by online gradient descent (RMSprop), and predicts with its weights' running average."""

    def __init__(self) -> None:
        self._view: Chain = ()
        self._steps = self._learned = 0

    def refit(self, data: TrainingData) -> None:
        self._view, store = data.view(natural_view), data.store
        if not self._steps:
            layers = _random_layers(data, len(data.present_era))
            self._weights = self._average = layers._replace(last=layers.last[:0])
            self._squares = Layers(*map(torch.zeros_like, self._weights))
            self._learned = store.learned - store.size
        self._noise = _INPUT_NOISE * self._spacing(data)
        self._train(data, _REFIT_STEPS if self._steps else _FIRST_STEPS)

    def extend(self, data: TrainingData, labels: Labels) -> None:
        self._train(data, 2)

    def amend(self, data: TrainingData, corrected: Labels, classes: Tensor) -> None:
        if len(classes):
            self._weights, self._average, self._squares = (
                each._replace(last=_with_outputs(each, int(classes[-1]) + 1).last[classes]) for each in self._layers
            )
        self._train(data, _AMENDING_STEPS, corrected)

    def function(self) -> ChainFunction:
        return ChainFunction((*self._view, *self._data.present_era, self._average, *self._link()))

    def arrays(self) -> Arrays:
        counts: Arrays = {"counts": np.array([self._steps, self._learned]), "noise": np.array([self._noise])}
        return counts | under("view", chain_arrays(self._view)) | under("layers", chain_arrays(self._layers))

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        (self._steps, self._learned), self._noise = arrays["counts"].tolist(), arrays["noise"].item()
        self._view, self._data = load_chain(within("view", arrays), torch.tensor), data
        layers = load_chain(within("layers", arrays), torch.tensor)
        self._weights, self._average, self._squares = map(Layers._make, layers)

    @property
    def _layers(self) -> tuple[Layers, ...]:
        return self._weights, self._average, self._squares

    def _link(self) -> Chain:
        """From the last layer to the pool's scores."""
        return ()

    def _errors(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The gradient of the loss by the last layer."""
        return (outputs - y).clamp_(-_MOST_ERROR, _MOST_ERROR)

    def _spacing(self, data: TrainingData) -> float:
        """The usual distance to the nearest other label. Among more labels than the core holds, it is smaller."""
        x = run(self._view, data.store.everything(newest=10 * data.store.capacity).x)
        distances = torch.cdist(x[:: len(x) // _NOISE_PROBES + 1], x)
        return float(distances.topk(min(2, len(x)), largest=False).values[:, -1].mean())

    def _train(self, data: TrainingData, least_steps: int, corrected: Labels | None = None) -> None:
        self._data, store = data, data.store
        steps = min(least_steps + int(_STEPS_PER_LABEL * (store.learned - self._learned)), _MOST_STEPS)
        weights, average, squares = (_with_outputs(each, data.y.shape[1]) for each in self._layers)
        network, averaged = Network(weights), max(_LEAST_AVERAGED, _AVERAGED_STEPS_PER_LABEL * store.size)
        if corrected:
            averaged = min(averaged, steps / 2)
        for x, y in self._batches(data, steps, corrected):
            self._steps += 1
            inputs = network.layer_inputs(x)
            signals = network.signals(inputs, self._errors(network.output(inputs), y))
            for weight, mean, square, signal, given in zip(weights, average, squares, signals, inputs, strict=True):
                gradient = signal.T @ given
                rate = max(_SQUARES_RATE, 1 / self._steps)
                square.mul_(1 - rate).addcmul_(gradient, gradient, value=rate).clamp_(min=1e-10)
                weight.mul_(1 - _DECAY).addcmul_(gradient, square.rsqrt(), value=-_LEARNING_RATE)
                mean.lerp_(weight, 1 / min(averaged, 1 + self._steps / 8))
        # The weights of dead units decay towards numbers so small that processors are slow with them.
        self._weights, self._average = (
            Layers(*(part.hardshrink(1e-12) for part in each)) for each in (weights, average)
        )
        self._squares, self._learned = squares, store.learned

    def _batches(self, data: TrainingData, count: int, corrected: Labels | None) -> Iterator[tuple[Tensor, Tensor]]:
        """Each corrected label is replayed about as often as the others have been."""
        random = np.random.default_rng([data.seed, data.store.learned, self._steps])
        generator = torch.Generator().manual_seed(int(random.integers(2**62)))
        at_once = min(_MOST_VALUES_AT_ONCE // _BATCH // len(data.columns.kind), _MOST_BATCHES_AT_ONCE) or 1
        for start in range(0, count, at_once):
            batches = min(count - start, at_once)
            extra = min(math.ceil(corrected.size * _STEPS_PER_LABEL * _BATCH / count), _BATCH // 4) if corrected else 0
            labels = data.store.draw(batches * (_BATCH - extra), random)
            if corrected and extra:
                labels = labels.then(corrected.drawn(batches * extra, random))
                labels = labels.take(torch.tensor(random.permutation(labels.size)))
            x = run(self._view, labels.x)
            # Drawing noise takes as long as a step, so these batches share it.
            x.view(batches, _BATCH, -1).add_(
                normal(generator, _BATCH, x.shape[1]), alpha=self._noise / x.shape[1] ** 0.5
            )
            x, y = on_sphere(data.with_era(x, labels.serials)), data.outputs(labels).float()
            yield from zip(torch.split(x, _BATCH), torch.split(y, _BATCH), strict=True)


class TrainedMember(NetworkMember):
    """The network for classes. It takes widths from its empirical NTK.

    That kernel is fixed at the weights of the last refit, since a posterior cannot follow a kernel that moves.
    """

    _posterior: Posterior | None = None

    def refit(self, data: TrainingData) -> None:
        super().refit(data)
        self._fix_kernel()

    def amend(self, data: TrainingData, corrected: Labels, classes: Tensor) -> None:
        super().amend(data, corrected, classes)
        self._fix_kernel()

    def uncertainty(self) -> Uncertainty:
        """Built on demand, because only the leading member is asked for widths."""
        labels = self._data.store.core.take(slice(self._first_row, None))
        known, y = len(self._posterior or ()), self._data.store.one_hot(labels.y)
        if self._posterior is None:
            self._posterior = Posterior.fit(Network(self._anchor).tangent_kernel, _RIDGE, self._embed(labels.x), y)
        elif known < labels.size:
            earlier = self._posterior.with_y(y[:known])
            self._posterior = earlier.extended(self._embed(labels.x[known:]), y[known:])
        return Uncertainty(self._posterior, self._embed)

    def arrays(self) -> Arrays:
        anchor = under("anchor", chain_arrays((self._anchor,)))
        return super().arrays() | anchor | {"first_row": np.array([self._first_row])}

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        super().restore(arrays, data)
        (self._anchor,) = map(Layers._make, load_chain(within("anchor", arrays), torch.tensor))
        self._first_row = arrays["first_row"].item()

    def _link(self) -> Chain:
        last = self._average.last
        return (Softmax(last.new_full((1,), -1 / len(last))),)

    def _errors(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs.softmax(dim=1).sub_(y)

    def _fix_kernel(self) -> None:
        self._anchor, self._posterior = self._average, None
        self._first_row = max(self._data.store.core.size - _MOST_FOR_WIDTHS, 0)

    def _embed(self, x: Tensor) -> Array:
        return self._anchor.tangents(run(self._view, x.double()))


class FrozenMember(KernelMember):
    """Ridge regression on the empirical NTK of an untrained network: the finite form of the closed-form kernel."""

    def __init__(self) -> None:
        super().__init__(KernelDesign())

    def _fit(self, data: TrainingData, labels: Labels) -> None:
        self._layers = _random_layers(data)
        super()._fit(data, labels)

    def _kernel(self) -> Kernel:
        return Network(self._layers).tangent_kernel

    def _embed(self, x: Tensor, serials: Tensor) -> Array:
        return self._layers.tangents(run(self._view, x.double()))

    def _mean(self) -> Chain:
        return (TangentSum(*self._layers, self._residual.points.float(), self._residual.coefficients.float()),)


def _random_layers(data: TrainingData, further_inputs: int = 0) -> Layers:
    sizes = [len(data.columns.kind) + further_inputs + 1, _WIDTH, _WIDTH, 1]
    return Layers(*random_network(sizes, torch.Generator().manual_seed(data.seed % 2**63)).weights)


def _with_outputs(layers: Layers, count: int) -> Layers:
    """A copy in which each new class has an output that starts at zero."""
    last = torch.cat([layers.last, torch.zeros(max(count - len(layers.last), 0), _WIDTH, dtype=torch.float32)])
    return Layers(layers.first.clone(), layers.second.clone(), last)
