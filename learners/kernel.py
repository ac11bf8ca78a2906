"""Kernels on rows of a tensor, chiefly the neural tangent kernel (NTK) of an infinitely wide ReLU network."""

import math
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Kernel(Protocol):
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """(n, m) values for the n rows of `a` against the m rows of `b`."""

    def diagonal(self, a: Tensor) -> Tensor:
        """(n,) Each row against itself."""


def relu_ntk(cosine: Tensor, hidden_layers: int) -> Tensor:
    """The NTK between unit vectors at these cosines, scaled to be 1 at cosine 1."""
    covariance = cosine.clamp(-1.0, 1.0)
    tangent = covariance
    for _ in range(hidden_layers):
        angle = torch.acos(covariance)
        both_active = 1 - angle / math.pi
        covariance = (torch.sin(angle) / math.pi + covariance * both_active).clamp(max=1.0)
        tangent = tangent * both_active + covariance
    return tangent / (hidden_layers + 1)


def on_sphere(x: Tensor) -> Tensor:
    """Append a constant 1 and normalise, so that a row's length survives as its angle from the pole."""
    lifted = torch.cat([x, x.new_ones(len(x), 1)], dim=1)
    return lifted.div_(torch.linalg.vector_norm(lifted, dim=1, keepdim=True))


@dataclass(frozen=True)
class ReluNtk:
    """The closed-form NTK on rows of unit norm."""

    hidden_layers: int = 2
    scale: float = 1.0
    """The value of a row against itself."""

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self.scale * relu_ntk(a @ b.T, self.hidden_layers)

    def diagonal(self, a: Tensor) -> Tensor:
        return a.new_full((len(a),), self.scale)
