"""How often each labeller knows the answer, and does not just guess. That may change at any time.

Reliabilities lie on a grid, and a hidden Markov model follows each labeller's through blocks of their votes.
"""

from typing import NamedTuple

import numpy as np
import scipy

from labelsieve.learners.interface import Floats, Ints

GRID = 1 - np.linspace(1, 0.07, 32) ** 2
_WIDTHS = np.gradient(GRID)
_PRIOR = _WIDTHS * (0.3 + 0.7 * 8 * GRID**7)
_PRIOR /= _PRIOR.sum()
"""Most labellers are good, and any may be useless."""
UNKNOWN = float(_PRIOR @ GRID)
"""The reliability of a newcomer."""
_PRIOR_LABELLERS = 2.0
_LIKENESS = np.exp(-0.5 * ((GRID[:, None] - GRID) / 0.08) ** 2) * _WIDTHS
_LIKENESS /= _LIKENESS.sum(axis=1, keepdims=True)
_BLOCK, _EVEN_BLOCKS = 10, 20
"""Older votes are taken in ever longer blocks."""
_CHANGE = 0.01
"""The chance, from one block to the next, that a labeller is as good or as bad as anyone."""


class Reliability(NamedTuple):
    of_votes: Floats
    """(votes,) Its labeller's, at the time."""
    overall: Floats
    """(labellers, grid) The posterior, had it never changed."""
    now: Floats
    """(labellers, grid)"""


class History:
    def __init__(self, labellers: Ints) -> None:
        """Whose each vote is, oldest first. Every number up to the highest has a vote."""
        counts, order = np.bincount(labellers), labellers.argsort(kind="stable")
        ages = np.empty(len(labellers))
        ages[order] = (counts.cumsum()[labellers[order]] - 1 - np.arange(len(order))) / _BLOCK
        blocks = np.minimum(ages, _EVEN_BLOCKS * (1 + np.log(np.maximum(ages / _EVEN_BLOCKS, 1)))).astype(np.int64)
        self._shape = int(blocks.max()) + 1, len(counts), len(GRID)
        self._cells = blocks * len(counts) + labellers
        self._sums = scipy.sparse.csr_array(
            (np.ones(len(blocks)), (self._cells, np.arange(len(blocks)))), (self._shape[0] * len(counts), len(blocks))
        )

    def reliability(self, ratios: Floats) -> Reliability:
        """From how much likelier each vote is as knowledge than as a guess, given everything but that vote."""
        logs = (self._sums @ np.log1p(GRID * (ratios[:, None] - 1))).reshape(self._shape)
        alone = scipy.special.softmax(logs.sum(axis=0) + np.log(_PRIOR), axis=1) @ _LIKENESS
        # A labeller is probably like the others.
        priors = _normalised(_PRIOR_LABELLERS * _PRIOR + alone.sum(axis=0) - alone)
        likelihoods = np.exp(logs - logs.max(axis=2, keepdims=True)) + 1e-300
        older, newer = (_filtered(each, priors) for each in (likelihoods[::-1], likelihoods))
        smoothed = _normalised(older[::-1] * newer * likelihoods / priors)
        overall = scipy.special.softmax(logs.sum(axis=0) + np.log(priors), axis=1)
        return Reliability((smoothed @ GRID).ravel()[self._cells], overall, smoothed[0])


def bounds(posterior: Floats) -> Floats:
    """(labellers, 3) The mean, and the ends of the 95% interval."""
    below, edges = posterior.cumsum(axis=1), np.r_[0, (GRID[1:] + GRID[:-1]) / 2, 1]
    low, high = edges[(below < 0.025).sum(axis=1)], edges[(below < 0.975).sum(axis=1) + 1]
    return np.column_stack([posterior @ GRID, low, high])


def _filtered(likelihoods: Floats, priors: Floats) -> Floats:
    """For each block, the belief from those before it."""
    beliefs = [priors]
    for likelihood in likelihoods[:-1]:
        beliefs.append((1 - _CHANGE) * _normalised(beliefs[-1] * likelihood) + _CHANGE * priors)
    return np.stack(beliefs)


def _normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares
