"""A kernel of the distance between events."""

from typing import NamedTuple

from labelsieve.learners.arrays import Array, library_of, squared_lengths


class Multiquadric:
    """k(a, b) = 1 / sqrt(1 + |a - b|^2): smooth, with a long tail that carries trends across gaps."""

    def __call__(self, a: Array, b: Array) -> Array:
        library, squares = library_of(a), (-2 * a) @ b.T
        squares += squared_lengths(b)
        squares += squared_lengths(a)[:, None] + 1
        library.maximum(squares, self.diagonal(b), out=squares)
        return library.reciprocal(library.sqrt(squares, out=squares), out=squares)

    def diagonal(self, a: Array) -> Array:
        return library_of(a).ones(len(a), dtype=a.dtype)


class Metric(NamedTuple):
    scales: Array
    """(d,)"""
    rotation: Array
    """(d, d) It is applied after the scales. It is (0, 0) if there is none."""
    time_scales: Array
    """(2,) For a label's serial, and for the number of drifts before it."""

    def __call__(self, x: Array, times: Array) -> Array:
        points = x * self.scales
        points = points @ self.rotation if len(self.rotation) else points
        library = library_of(x)
        return library.concatenate([points, library.broadcast_to(times * self.time_scales, (len(x), 2))], axis=1)
