"""The mirrored network of `paper-gd`, and its training."""

import math

import torch
from torch import Tensor

from labelsieve.learners.networks.relu import Network
from labelsieve.learners.networks.seeded import random_network


def mirrored_network(inputs: int, width: int, seed: int) -> Network:
    """Two copies of one random network with opposite output weights, so that it starts at 0 on `doubled` rows."""
    hidden, output = random_network([inputs, width // 2, 1], torch.Generator().manual_seed(seed)).weights
    return Network(
        (torch.kron(torch.eye(2, dtype=torch.float32), hidden), torch.cat([output, -output], dim=1)), math.sqrt(width)
    )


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


def train_further(initial: Network, current: Network, x: Tensor, targets: Tensor, ridge: float, steps: int) -> Network:
    """TrainNN's objective with this ridge, but from `current` and with Nesterov's momentum.

    Plain steps need about as many as there are labels, for each unit of 1 / ridge. These need the root of that.
    """
    scale, width = initial.output_scale, initial.output_scale**2
    x, targets = x.to(initial.weights[0].dtype), targets.to(initial.weights[0].dtype)
    curvature = ridge + float(current.tangent_kernel.diagonal(current.tangent_features(x)).sum())
    step_size, momentum = 1 / (width * curvature), 1 - 2 / (1 + math.sqrt(curvature / ridge))
    ahead = current
    for _ in range(steps):
        inputs = ahead.layer_inputs(x)
        signals = ahead.signals(inputs, ahead.output(inputs) - targets)
        stepped = tuple(
            weight.lerp(start, ridge / curvature).addmm_(signal.T, layer_input, alpha=-step_size * scale)
            for weight, start, signal, layer_input in zip(ahead.weights, initial.weights, signals, inputs, strict=True)
        )
        ahead = Network(
            tuple(new.lerp(old, -momentum) for new, old in zip(stepped, current.weights, strict=True)), scale
        )
        current = Network(stepped, scale)
    return current
