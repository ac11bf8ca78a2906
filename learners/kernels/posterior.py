"""Ridge regression over any kernel, with its uncertainty. Every query rule reads this one posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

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
    points: Tensor
    """(n, d)"""
    y: Tensor
    """(n, outputs)"""
    factor: Tensor
    """(n, n) The lower Cholesky factor of A."""

    @classmethod
    def fit(cls, kernel: Kernel, ridge: float, points: Tensor, y: Tensor, noise: Tensor | float = 0.0) -> Self:
        """With no rows this is the prior."""
        points = points.double()
        return cls(kernel, ridge, points, y.double(), _cholesky(kernel(points, points), ridge + noise))

    def __len__(self) -> int:
        return len(self.points)

    def extended(self, points: Tensor, y: Tensor, noise: Tensor | float = 0.0) -> Self:
        """The posterior after these observations too."""
        points = points.double()
        known, total = len(self), len(self) + len(points)
        projected = self.project(points)
        factor = self.factor.new_empty(total, total)
        factor[:known, known:] = 0.0
        factor[:known, :known] = self.factor
        factor[known:, :known] = projected.T
        factor[known:, known:] = _cholesky(self.kernel(points, points) - projected.T @ projected, self.ridge + noise)
        return replace(self, points=torch.cat([self.points, points]), y=torch.cat([self.y, y.double()]), factor=factor)

    def expecting(self, pending: Tensor) -> Self:
        """Count points whose outputs are still to come as observed: variances fall and the mean stays."""
        return self.extended(pending, self.mean(pending)) if len(pending) else self

    def with_y(self, y: Tensor) -> Self:
        """The same points with other outputs, which may have more columns."""
        return replace(self, y=y.double())

    @cached_property
    def coefficients(self) -> Tensor:
        """(n, outputs) A^-1 Y."""
        return self.solve(self.y)

    def solve(self, columns: Tensor) -> Tensor:
        """A^-1 columns."""
        half = torch.linalg.solve_triangular(self.factor, columns, upper=False)
        solved: Tensor = torch.linalg.solve_triangular(self.factor.T, half, upper=True)
        return solved

    def project(self, x: Tensor) -> Tensor:
        """(n, len(x)) factor^-1 k(x). Inner products of its columns are what the observations explain."""
        projected: Tensor = torch.linalg.solve_triangular(
            self.factor, self.kernel(x.double(), self.points).T, upper=False
        )
        return projected

    def mean(self, x: Tensor) -> Tensor:
        """(len(x), outputs)"""
        return self.kernel(x.double(), self.points) @ self.coefficients

    def variance(self, x: Tensor) -> Tensor:
        """(len(x),)"""
        return (self.kernel.diagonal(x.double()) - self.project(x).square().sum(dim=0)).clamp(min=0.0)

    def covariance(self, a: Tensor, b: Tensor) -> Tensor:
        """(len(a), len(b))"""
        projected = self.project(a)
        return self.kernel(a.double(), b.double()) - projected.T @ (projected if b is a else self.project(b))

    def left_out(self, count: int) -> Tensor:
        """(count, outputs) The mean at each of the last `count` points, had that one point not been observed."""
        start = len(self) - count
        precision = torch.cholesky_inverse(self.factor[start:, start:]).diagonal()
        return self.y[start:] - self.coefficients[start:] / precision[:, None]

    def in_turn(self) -> Tensor:
        """(n, outputs) The mean at each point, given only the points before it."""
        surprises: Tensor = torch.linalg.solve_triangular(self.factor, self.y, upper=False)
        return self.y - surprises * self.factor.diagonal()[:, None]

    def log_det(self) -> float:
        """log det(I + K / ridge): twice the information that the observations carry."""
        return float((self.factor.diagonal().square() / self.ridge).log().sum())


def _cholesky(gram: Tensor, ridge: Tensor | float) -> Tensor:
    gram.diagonal().add_(ridge)
    # The upper factor comes by columns, so its transpose is laid out by rows, as `extended` copies it.
    factor: Tensor = torch.linalg.cholesky(gram, upper=True).T
    return factor
