"""Ridge regression over any kernel, with its uncertainty. Every query rule reads this one posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from labelsieve.learners.arrays import Array, cast, library_of, like, solve_triangular
from labelsieve.learners.kernels.ntk import Kernel


@dataclass(frozen=True, eq=False)
class Posterior:
    """With K the kernel among the observed points, Y their outputs and A = K + ridge I:

        mean(x) = k(x)' A^-1 Y        variance(x) = k(x, x) - k(x)' A^-1 k(x)

    A doubtful point adds its own `noise` to A's diagonal.
    It is immutable and float64. Observing m more points costs O(n^2 m).
    """

    kernel: Kernel
    ridge: float
    points: Array
    """(n, d)"""
    y: Array
    """(n, outputs)"""
    factor: Array
    """(n, n) The lower Cholesky factor of A."""

    @classmethod
    def fit(cls, kernel: Kernel, ridge: float, points: Array, y: Array, noise: Array | float = 0.0) -> Self:
        """With no rows this is the prior."""
        points = cast(points, "float64")
        return cls(kernel, ridge, points, cast(y, "float64"), _cholesky(kernel(points, points), ridge + noise))

    def __len__(self) -> int:
        return len(self.points)

    def extended(self, points: Array, y: Array, noise: Array | float = 0.0) -> Self:
        """The posterior after these observations too."""
        points = cast(points, "float64")
        known, total = len(self), len(self) + len(points)
        library, projected = library_of(points), self.project(points)
        factor = library.empty((total, total), dtype=points.dtype)
        factor[:known, known:] = 0.0
        factor[:known, :known] = self.factor
        factor[known:, :known] = projected.T
        factor[known:, known:] = _cholesky(self.kernel(points, points) - projected.T @ projected, self.ridge + noise)
        points, y = library.concatenate([self.points, points]), library.concatenate([self.y, like(points, y)])
        return replace(self, points=points, y=y, factor=factor)

    def expecting(self, pending: Array) -> Self:
        """Count points whose outputs are still to come as observed: variances fall and the mean stays."""
        return self.extended(pending, self.mean(pending)) if len(pending) else self

    def with_y(self, y: Array) -> Self:
        """The same points with other outputs, which may have more columns."""
        return replace(self, y=cast(y, "float64"))

    @cached_property
    def coefficients(self) -> Array:
        """(n, outputs) A^-1 Y."""
        return self.solve(self.y)

    def solve(self, columns: Array) -> Array:
        """A^-1 columns."""
        return solve_triangular(self.factor.T, solve_triangular(self.factor, columns, upper=False), upper=True)

    def project(self, x: Array) -> Array:
        """(n, len(x)) factor^-1 k(x). Inner products of its columns are what the observations explain."""
        return solve_triangular(self.factor, self.kernel(cast(x, "float64"), self.points).T, upper=False)

    def mean(self, x: Array) -> Array:
        """(len(x), outputs)"""
        return self.kernel(cast(x, "float64"), self.points) @ self.coefficients

    def variance(self, x: Array) -> Array:
        """(len(x),)"""
        return (self.kernel.diagonal(cast(x, "float64")) - (self.project(x) ** 2).sum(axis=0)).clip(min=0.0)

    def covariance(self, a: Array, b: Array) -> Array:
        """(len(a), len(b))"""
        projected, prior = self.project(a), self.kernel(cast(a, "float64"), cast(b, "float64"))
        return prior - projected.T @ (projected if b is a else self.project(b))

    def left_out(self, count: int) -> Array:
        """(count, outputs) The mean at each of the last `count` points, had that one point not been observed.

        It needs tensors, as only the learner asks.
        """
        start = len(self) - count
        precision = self.factor[start:, start:].cholesky_inverse().diagonal()
        return self.y[start:] - self.coefficients[start:] / precision[:, None]

    def in_turn(self) -> Array:
        """(n, outputs) The mean at each point, given only the points before it."""
        surprises = solve_triangular(self.factor, self.y, upper=False)
        return self.y - surprises * self.factor.diagonal()[:, None]

    def log_det(self) -> float:
        """log det(I + K / ridge): twice the information that the observations carry."""
        return float(library_of(self.factor).log(self.factor.diagonal() ** 2 / self.ridge).sum())


def _cholesky(gram: Array, ridge: Array | float) -> Array:
    library = library_of(gram)
    diagonal = library.einsum("ii->i", gram)
    diagonal += ridge
    # The upper factor comes by columns, so its transpose is laid out by rows, as `extended` copies it.
    return library.linalg.cholesky(gram, upper=True).T
