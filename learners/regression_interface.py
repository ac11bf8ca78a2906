"""What the service needs from a regression learner. It mirrors `interface.py`, with numbers in place of classes."""

from typing import NamedTuple, Protocol

import numpy as np

from labelsieve.learners.interface import NO_SERIALS, Arrays, Floats, Ints, Matrix

COVERAGE = 0.9


class Measured(NamedTuple):
    serials: Ints
    """(n,) As in `Labelled`."""
    x: Matrix
    targets: Floats
    """(n, m) in the labeller's units. With no rows, any m will do."""
    untimely: Ints = NO_SERIALS
    """As in `Labelled`. Copies do not have it."""

    def take(self, rows: Ints | slice) -> "Measured":
        """A copy of these rows."""
        return Measured(self.serials[rows].copy(), self.x[rows].copy(), self.targets[rows].copy())

    def then(self, later: "Measured") -> "Measured":
        serials, x = np.concatenate([self.serials, later.serials]), np.concatenate([self.x, later.x])
        return Measured(serials, x, np.concatenate([self.targets, later.targets]))


class Estimates(NamedTuple):
    mean: Floats
    """(n, m)"""
    low: Floats
    high: Floats
    """(n, m) Each target's 90% prediction interval."""
    deviation: Floats
    """(n, m) The predicted root mean squared error."""
    ratio_bound: Matrix
    """(n,) Smaller where a label is likely to be worth more. The scorer passes on the smallest."""


class Estimator(Protocol):
    """The immutable part of a regression model, which scorers run."""

    def score(self, x: Matrix) -> Estimates: ...

    def arrays(self) -> Arrays: ...
