"""How the regression pool did on recent labels before it learned them: the source of its weights and intervals."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from labelsieve.learners.interface import COVERAGE, Floats
from labelsieve.learners.regression.outliers import FURTHEST

_REMEMBERED, _HALF_LIFE = 600, 150
_REMEMBERED_SHARE, _MOST_REMEMBERED = 0.3, 3000
"""With many labels the members improve slowly, so more errors are kept, and fade more slowly."""
_EVENNESS = 3.0
"""How strongly the weights are drawn towards being equal."""
_LEAST_WEIGHT, _MOST_ERROR = 0.05, 3.0
_NEWCOMER_ERROR = 1.1
_PRIOR_ERRORS = np.abs(scipy.special.stdtrit(4, (np.arange(10) + 0.5) / 20))
"""They stand in for errors while there are few."""


class RecentErrors(NamedTuple):
    """Errors are in units of the rough deviation that the pool gave at the time, so old and new ones compare."""

    by_member: Floats
    """(labels, outputs, members)"""
    blended: Floats
    """(labels, outputs)"""

    @classmethod
    def empty(cls, y: int, members: int) -> Self:
        return cls(np.zeros((0, y, members)), np.zeros((0, y)))

    def added(self, by_member: Floats, blended: Floats, held: int) -> RecentErrors:
        # No single label may decide the weights.
        by_member = by_member / np.maximum(np.abs(blended) / _MOST_ERROR, 1)[..., None]
        parts = zip(self, (by_member, blended.clip(-1e6, 1e6)), strict=True)
        kept = int(np.clip(_REMEMBERED_SHARE * held, _REMEMBERED, _MOST_REMEMBERED))
        return RecentErrors(*(np.concatenate(pair)[-kept:] for pair in parts))

    def with_newcomer(self) -> RecentErrors:
        """Until it has a record of its own, it counts as a little worse than the blend."""
        errors = _NEWCOMER_ERROR * self.blended.clip(-_MOST_ERROR, _MOST_ERROR)
        return self._replace(by_member=np.dstack([self.by_member, errors]))

    def weights(self) -> Floats:
        """(members,) The convex blend with the least squared error on recent labels."""
        labels, y, members = self.by_member.shape
        fading = 0.5 ** (np.arange(labels)[::-1] / _HALF_LIFE / max(labels / _REMEMBERED, 1))
        errors = (self.by_member * np.sqrt(fading / y)[:, None, None]).reshape(-1, members)
        system = np.vstack([errors, _EVENNESS**0.5 * np.eye(members), np.ones(members)])
        # Only the last row is not homogeneous, so the solution has the direction of the best convex weights.
        weights: Floats = scipy.optimize.nnls(system, np.arange(len(system)) == len(system) - 1)[0]
        weights[weights < _LEAST_WEIGHT * weights.sum()] = 0.0
        return np.asarray(weights / weights.sum())

    def reach(self) -> Floats:
        """(outputs,) How many rough deviations the interval spans on each side: a quantile of past errors."""
        return np.quantile(np.abs(self._errors()), COVERAGE, axis=0)

    def spread(self) -> Floats:
        """(outputs,) The root mean squared error, in rough deviations."""
        return np.asarray(np.sqrt(np.square(self._errors().clip(-2 * FURTHEST, 2 * FURTHEST)).mean(axis=0)))

    def _errors(self) -> Floats:
        # A young model improves quickly, so its oldest errors would widen the intervals.
        recent = self.blended[-_REMEMBERED:]
        return np.vstack([recent[len(recent) // 3 :], np.tile(_PRIOR_ERRORS[:, None], recent.shape[1])])
