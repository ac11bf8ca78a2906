"""Kernels on rows of a tensor, chiefly the neural tangent kernel (NTK) of an infinitely wide ReLU network."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

_POLYNOMIAL_DEGREE = 4
_CACHED_VALUES = 2**15


class Kernel(Protocol):
    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        """(n, m) values for the n rows of `a` against the m rows of `b`."""

    def diagonal(self, a: Tensor) -> Tensor:
        """(n,) Each row against itself."""


def relu_ntk(cosine: Tensor, hidden_layers: int) -> Tensor:
    """The NTK between unit vectors at these cosines, scaled to be 1 at cosine 1."""
    covariance = cosine.clamp(-1.0, 1.0)
    tangent = covariance.clone()
    for _ in range(hidden_layers):
        angle = torch.acos(covariance)
        both_active = torch.rsub(angle, 1.0, alpha=1 / math.pi)
        covariance.mul_(both_active).add_(angle.sin_(), alpha=1 / math.pi).clamp_(max=1.0)
        tangent.mul_(both_active).add_(covariance)
    return tangent.div_(hidden_layers + 1)


def on_sphere(x: Tensor) -> Tensor:
    """Append a constant 1 and normalise, so that a row's length survives as its angle from the pole."""
    lifted = torch.nn.functional.pad(x, (0, 1), value=1.0)
    return lifted.div_(torch.linalg.vector_norm(lifted, dim=1, keepdim=True))


@dataclass(frozen=True)
class ReluNtk:
    """The closed-form NTK on rows of unit norm."""

    hidden_layers: int = 2
    scale: float = 1.0
    """The value of a row against itself."""

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        values = a @ b.T
        for block in torch.split(values, _CACHED_VALUES // max(len(b), 1) + 1):
            torch.mul(relu_ntk(block, self.hidden_layers), self.scale, out=block)
        return values

    def diagonal(self, a: Tensor) -> Tensor:
        return a.new_full((len(a),), self.scale)


@dataclass(frozen=True)
class Fading:
    """A kernel under which a share of the function changes with time. Time is each row's last column."""

    base: Kernel
    lasting: float
    """The share that does not change."""
    time_scale: float

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        return self.base(a[:, :-1], b[:, :-1]).mul_(self.likeness(a[:, -1:] - b[:, -1]))

    def diagonal(self, a: Tensor) -> Tensor:
        return self.base.diagonal(a[:, :-1])

    def likeness(self, elapsed: Tensor) -> Tensor:
        return elapsed.abs().div_(-self.time_scale).exp_().mul_(1 - self.lasting).add_(self.lasting)


def chords(a: Tensor, b: Tensor) -> Tensor:
    """sqrt(1 - cosine) between unit rows. The NTK has a kink at cosine 1, but is smooth in this."""
    return torch.addmm(a.new_ones(()), a, b.T, alpha=-1).clamp_(min=0.0).sqrt_()


def quick_ntk(chord: Tensor) -> Tensor:
    """`ReluNtk()` as a polynomial in float32 chords: several times faster, and within 0.001."""
    return _polynomial(_ntk_coefficients(chord.device), chord)


def quick_ntk_slope(chord: Tensor) -> Tensor:
    """The derivative of `quick_ntk` by the cosine. It is 0 at the kink, where there is none."""
    coefficients = _ntk_coefficients(chord.device)
    by_chord = _polynomial(tuple(power * each for power, each in enumerate(coefficients) if power), chord)
    return by_chord.div_(chord.clamp(min=0.02).mul_(-2)).mul_(chord > 0.005)


def _polynomial(coefficients: tuple[Tensor, ...], x: Tensor) -> Tensor:
    # With two scalar operands, addcmul would not be vectorised.
    total = torch.add(coefficients[-2], x, alpha=float(coefficients[-1]))
    for coefficient in coefficients[-3::-1]:
        torch.addcmul(coefficient, total, x, out=total)
    return total


@cache
def _ntk_coefficients(device: torch.device) -> tuple[Tensor, ...]:
    chord = torch.linspace(0, math.sqrt(2), 400, dtype=torch.float64, device=device)[:, None]
    # Rows made by `on_sphere` are seldom far apart, so the fit is closest at short chords.
    weight = torch.exp(-2 * chord**2)
    powers = chord ** torch.arange(1, _POLYNOMIAL_DEGREE + 1, device=device)
    fitted = torch.linalg.lstsq(weight * powers, weight * (relu_ntk(1 - chord**2, 2) - 1), driver="gels").solution
    return (torch.ones((), device=device, dtype=torch.float32), *fitted.float().flatten())
