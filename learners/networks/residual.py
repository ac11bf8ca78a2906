"""The forward pass of the residual network that `growth` trains."""

from collections.abc import Sequence
from typing import NamedTuple

from labelsieve.learners.arrays import Array, library_of, like, silu

INPUT_GAIN = 3.0
"""Views give rows of length about 1. This lets weights of ordinary size reach the bend of tanh."""


def activation(z: Array) -> Array:
    """2 z sigmoid(z) - tanh(z). It is admissible: at 0 its value and slope are 0, and its curvature is 1."""
    return 2 * silu(z) - library_of(z).tanh(z)


class ForwardPass(NamedTuple):
    """A forward pass, with an entry for each layer from the input layer to the output layer."""

    inputs: list[Array]
    """Each ends in a column of ones, for the bias."""
    sums: list[Array]
    """Before the activation. The last is the network's output."""


def forward_pass(weights: Sequence[Array], x: Array) -> ForwardPass:
    """h = tanh(W_0 x), then h += activation(W_l h) for each further hidden layer, and f = W_out h."""
    library, state = library_of(x), INPUT_GAIN * like(weights[0], x)
    ones, trace = library.ones((len(x), 1), dtype=state.dtype), ForwardPass([], [])
    for layer, weight in enumerate(weights):
        trace.inputs.append(library.concatenate([state, ones], axis=1))
        trace.sums.append(sums := trace.inputs[-1] @ weight.T)
        if layer < len(weights) - 1:
            state = state + activation(sums) if layer else library.tanh(sums)
    return trace
