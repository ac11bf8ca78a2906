"""Kernels on the rows of an array, chiefly the neural tangent kernel (NTK) of an infinitely wide ReLU network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np

from labelsieve.learners.arrays import Array, lengths, library_of

_POLYNOMIAL_DEGREE = 4
_CACHED_VALUES = 2**15


class Kernel(Protocol):
    def __call__(self, a: Array, b: Array) -> Array:
        """(n, m) values for the n rows of `a` against the m rows of `b`."""

    def diagonal(self, a: Array) -> Array:
        """(n,) Each row against itself."""


def relu_ntk(cosine: Array, hidden_layers: int) -> Array:
    """The NTK between unit vectors at these cosines, scaled to be 1 at cosine 1."""
    library = library_of(cosine)
    covariance, tangent = cosine.clip(-1.0, 1.0), cosine.clip(-1.0, 1.0)
    for _ in range(hidden_layers):
        angle = library.acos(covariance)
        both_active = angle * (-1 / math.pi)
        both_active += 1
        covariance *= both_active
        library.sin(angle, out=angle)
        angle *= 1 / math.pi
        covariance += angle
        library.clip(covariance, -1.0, 1.0, out=covariance)
        tangent *= both_active
        tangent += covariance
    tangent /= hidden_layers + 1
    return tangent


def on_sphere(x: Array) -> Array:
    """Append a constant 1 and normalise, so that a row's length survives as its angle from the pole."""
    lifted = library_of(x).empty((len(x), x.shape[1] + 1), dtype=x.dtype)
    lifted[:, :-1], lifted[:, -1] = x, 1.0
    lifted /= lengths(lifted)
    return lifted


@dataclass(frozen=True)
class ReluNtk:
    """The closed-form NTK on rows of unit norm."""

    hidden_layers: int = 2
    scale: float = 1.0
    """The value of a row against itself."""

    def __call__(self, a: Array, b: Array) -> Array:
        values, rows = a @ b.T, _CACHED_VALUES // max(len(b), 1) + 1
        for start in range(0, len(values), rows):
            block = values[start : start + rows]
            library_of(a).multiply(relu_ntk(block, self.hidden_layers), self.scale, out=block)
        return values

    def diagonal(self, a: Array) -> Array:
        return library_of(a).full((len(a),), self.scale, dtype=a.dtype)


@dataclass(frozen=True)
class Fading:
    """A kernel under which a share of the function changes with time. Time is each row's last column."""

    base: Kernel
    lasting: float
    """The share that does not change."""
    time_scale: float

    def __call__(self, a: Array, b: Array) -> Array:
        return self.base(a[:, :-1], b[:, :-1]) * self.likeness(a[:, -1:] - b[:, -1])

    def diagonal(self, a: Array) -> Array:
        return self.base.diagonal(a[:, :-1])

    def likeness(self, elapsed: Array) -> Array:
        return library_of(elapsed).exp(abs(elapsed) / -self.time_scale) * (1 - self.lasting) + self.lasting


def chords(a: Array, b: Array) -> Array:
    """sqrt(1 - cosine) between unit rows. The NTK has a kink at cosine 1, but is smooth in this."""
    library, squares = library_of(a), a @ b.T
    squares -= 1
    # Only rounding takes a cosine past 1.
    return library.sqrt(library.abs(squares, out=squares), out=squares)


def quick_ntk(chord: Array) -> Array:
    """`ReluNtk()` as a polynomial in float32 chords: several times faster, and within 0.001."""
    return _polynomial(ntk_coefficients(), chord)


def quick_ntk_slope(chord: Array) -> Array:
    """The derivative of `quick_ntk` by the cosine. It is 0 at the kink, where there is none."""
    slope = _polynomial([power * each / -2 for power, each in enumerate(ntk_coefficients()) if power], chord)
    slope /= chord.clip(min=0.02)
    slope *= chord > 0.005
    return slope


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


@cache
def ntk_coefficients() -> tuple[float, ...]:
    """Of `quick_ntk`, from the constant up."""
    chord = np.linspace(0, math.sqrt(2), 400)[:, None]
    # Rows made by `on_sphere` are seldom far apart, so the fit is closest at short chords.
    weight, powers = np.exp(-2 * chord**2), chord ** np.arange(1, _POLYNOMIAL_DEGREE + 1)
    fitted = np.linalg.lstsq(weight * powers, weight * (relu_ntk(1 - chord**2, 2) - 1))[0]
    return (1.0, *fitted.astype(np.float32).ravel().tolist())
