"""A ReLU network and its empirical neural tangent kernel, computed by layers without per-example gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from labelsieve.learners.arrays import Array, library_of, like, relu


@dataclass(frozen=True)
class TangentKernel:
    """The inner product of two gradients, on rows made by `Network.tangent_features`.

    A layer's gradient is the outer product of its back-propagated signal and its input, so the kernel is the sum over
    layers of (input . input) x (signal . signal).
    """

    sizes: tuple[int, ...]
    """Columns of each layer's input and signal, in turn."""

    def __call__(self, a: Array, b: Array) -> Array:
        products = [p @ q.T for p, q in zip(self._parts(a), self._parts(b), strict=True)]
        return _sum_over_layers(products)

    def diagonal(self, a: Array) -> Array:
        return _sum_over_layers([(part * part).sum(axis=1) for part in self._parts(a)])

    def _parts(self, rows: Array) -> Sequence[Array]:
        return [rows[:, start:end] for start, end in pairwise(accumulate(self.sizes, initial=0))]


def _sum_over_layers(products: Sequence[Array]) -> Array:
    total = products[0] * products[1]
    for inputs, signals in zip(products[2::2], products[3::2], strict=True):
        total += inputs * signals
    return total


@dataclass(frozen=True, eq=False)
class Network:
    """f(x) = output_scale W_n relu(... relu(W_1 x)), without biases. Any weights will do, in any one dtype."""

    weights: tuple[Array, ...]
    """Each is (outputs, inputs)."""
    output_scale: float = 1.0

    def __call__(self, x: Array) -> Array:
        return self.output(self.layer_inputs(x))

    def layer_inputs(self, x: Array) -> list[Array]:
        inputs = [like(self.weights[0], x)]
        for weight in self.weights[:-1]:
            inputs.append(relu(inputs[-1] @ weight.T))
        return inputs

    def output(self, layer_inputs: Sequence[Array]) -> Array:
        return layer_inputs[-1] @ self.weights[-1].T * self.output_scale

    def signals(self, layer_inputs: Sequence[Array], output_signal: Array) -> list[Array]:
        """Back-propagate (n, outputs) to each layer's output. A layer's summed gradient is signal' input."""
        signals = [output_signal]
        for weight, activations in zip(self.weights[:0:-1], layer_inputs[:0:-1], strict=True):
            signals.append(signals[-1] @ weight * library_of(weight).sign(activations))
        return signals[::-1]

    def tangent_features(self, x: Array) -> Array:
        """Rows for `tangent_kernel`: the gradient of f / output_scale in factored form.

        Several outputs share one kernel, that of their sum over the root of their number.
        """
        inputs = self.layer_inputs(x)
        library, outputs = library_of(x), len(self.weights[-1])
        signals = self.signals(inputs, library.full((len(x), outputs), outputs**-0.5, dtype=inputs[0].dtype))
        return library.concatenate([part for layer in zip(inputs, signals, strict=True) for part in layer], axis=1)

    @property
    def tangent_kernel(self) -> TangentKernel:
        return TangentKernel(tuple(size for weight in self.weights for size in weight.shape[::-1]))
