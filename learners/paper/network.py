"""The mirrored network of `paper-gd`, and TrainNN."""

import math

import torch
from torch import Tensor

from labelsieve.learners.networks.relu import Network


def mirrored_network(inputs: int, width: int, seed: int) -> Network:
    """Two copies of one random network with opposite output weights, so that it starts at 0 on `doubled` rows."""
    hidden, output = Network.random([inputs, width // 2, 1], torch.Generator().manual_seed(seed)).weights
    return Network(
        (torch.kron(torch.eye(2, dtype=torch.float32), hidden), torch.cat([output, -output], dim=1)), math.sqrt(width)
    )


def doubled(points: Tensor) -> Tensor:
    """Each row twice over, at its old length."""
    return torch.cat([points, points], dim=1) / math.sqrt(2)


def train_nn(initial: Network, x: Tensor, rewards: Tensor, steps: int) -> Network:
    """Full gradient steps from `initial` on sum (f - reward)^2 / 2 + m |weights - initial|^2 / 2.

    With that penalty the linearised network solves ridge regression with ridge 1, which is what the widths assume.
    """
    scale, width = initial.output_scale, initial.output_scale**2
    x, rewards = x.to(initial.weights[0].dtype), rewards.to(initial.weights[0].dtype)
    # The kernel's trace bounds its top eigenvalue, so this is at most 1 / curvature at the start.
    step_size = 1 / (width * (1 + float(initial.tangent_kernel.diagonal(initial.tangent_features(x)).sum())))
    network = Network(tuple(weight.clone() for weight in initial.weights), scale)
    for _ in range(steps):
        inputs = network.layer_inputs(x)
        signals = network.signals(inputs, network.output(inputs) - rewards)
        for weight, start, signal, layer_input in zip(network.weights, initial.weights, signals, inputs, strict=True):
            weight.lerp_(start, step_size * width).addmm_(signal.T, layer_input, alpha=-step_size * scale)
    return network
