"""Seeded random tensors. They are drawn on the CPU and then moved, so that a seed means the same on every device."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from labelsieve.learners.networks.relu import Network


def normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.as_tensor(torch.randn(shape, generator=generator, device="cpu", dtype=torch.float32))


def uniform(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.as_tensor(torch.rand(shape, generator=generator, device="cpu", dtype=torch.float32))


def random_network(sizes: Sequence[int], generator: torch.Generator) -> Network:
    """`sizes` runs from inputs to outputs. With width m, hidden weights are N(0, 2/m) and the last N(0, 1/m)."""
    shapes = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
    variances = [2 / outputs for outputs, _ in shapes[:-1]] + [1 / sizes[-2]]
    return Network(
        tuple(normal(generator, *shape) * math.sqrt(each) for shape, each in zip(shapes, variances, strict=True))
    )
