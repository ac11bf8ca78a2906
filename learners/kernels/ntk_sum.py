"""A weighted sum of `quick_ntk` against stored points, arranged so that it takes few passes over the pairs.

With c the chord and s = c^2, the quartic is completed to a square:

    k0 + k1 c + k2 s + k3 s c + k4 s^2  =  k4 (s + a c + h)^2  +  b s  +  e

s is linear in the event, so the last two terms are summed over the points once and for all. Scaling s by 1 / a^2 takes
the factor off c. That leaves three passes after the root, where Horner's rule takes eight.
"""

from labelsieve.learners.arrays import Array, by_rows, library_of, like
from labelsieve.learners.kernels.ntk import ntk_coefficients


class NtkSum:
    def __init__(self, points: Array, coefficients: Array) -> None:
        """`points` are (m, d) unit rows, and `coefficients` is (m, outputs)."""
        k0, k1, k2, k3, k4 = ntk_coefficients()
        a = k3 / (2 * k4)
        h = k1 / (2 * k4 * a)
        b, e = k2 - k4 * (a * a + 2 * h), k0 - k4 * h * h
        self._directions = by_rows(points.T / (a * a))
        self._unit, self._offset = like(points, 1 / (a * a)), like(points, h / (a * a))
        # By output, since the product is then several times quicker with few of them.
        self._on_squares = by_rows(coefficients.T * (k4 * a**4))
        self._on_event = -b * (coefficients.T @ points)
        self._constant = (b + e) * coefficients.sum(axis=0)[:, None]

    def __call__(self, events: Array) -> Array:
        """(outputs, n) for n unit rows."""
        library, squares = library_of(events), events @ self._directions
        library.subtract(self._unit, squares, out=squares)
        # Only rounding takes a cosine past 1.
        roots = library.abs(squares)
        library.sqrt(roots, out=roots)
        squares -= roots  # a is negative.
        squares += self._offset
        squares *= squares
        sums = self._on_squares @ squares.T
        sums += self._on_event @ events.T
        sums += self._constant
        return sums
