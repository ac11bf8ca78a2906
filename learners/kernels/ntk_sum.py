"""A weighted sum of `quick_ntk` against stored points, arranged so that it takes few passes over the pairs.

With c the chord and s = c^2, the quartic is completed to a square:

    k0 + k1 c + k2 s + k3 s c + k4 s^2  =  k4 (s + a c + h)^2  +  b s  +  e

s is linear in the event, so the last two terms are summed over the points once and for all. Scaling s by 1 / a^2 takes
the factor off c. That leaves three passes after the root, where Horner's rule takes eight.
"""

from labelsieve.learners.arrays import Array, by_rows, library_of, like
from labelsieve.learners.kernels.ntk import ntk_coefficients, on_sphere


class NtkSum:
    """It sums over several sets of points of one shape at once. Each set has its own view of the events."""

    def __init__(self, points: Array, coefficients: Array) -> None:
        """`points` is (sets, m, d), in unit rows, and `coefficients` is (sets, m, outputs)."""
        k0, k1, k2, k3, k4 = ntk_coefficients()
        a = k3 / (2 * k4)
        h = k1 / (2 * k4 * a)
        b, e = k2 - k4 * (a * a + 2 * h), k0 - k4 * h * h
        outputs, by_column = coefficients.shape[2], by_rows(points.mT)
        self._directions = (by_column / (a * a)).mT
        self._unit, self._offset = like(points, 1 / (a * a)), like(points, h / (a * a))
        # By output, since the products are then several times quicker with few of them.
        self._on_squares = by_rows(coefficients.reshape(-1, outputs).T) * (k4 * a**4)
        self._on_events = (by_column @ by_rows(coefficients)).reshape(-1, outputs).T * -b
        self._constant = self._on_squares.sum(axis=1)[:, None] * ((b + e) / (k4 * a**4))

    def __call__(self, views: Array) -> Array:
        """From (n, sets x (d - 1)), the views side by side as `on_sphere` takes them, to (n, outputs)."""
        library, count, (sets, stored, width) = library_of(views), len(views), self._directions.shape
        events = on_sphere(views.reshape(count * sets, width - 1))
        squares = self._directions @ events.reshape(count, sets, width).swapaxes(0, 1).mT
        squares = squares.reshape(sets * stored, count)
        library.subtract(self._unit, squares, out=squares)
        # Only rounding takes a cosine past 1.
        roots = library.abs(squares)
        library.sqrt(roots, out=roots)
        squares -= roots  # a is negative.
        squares += self._offset
        squares *= squares
        sums = self._on_squares @ squares
        sums += self._on_events @ events.reshape(count, sets * width).T
        sums += self._constant
        return sums.T
