"""What a query rule is, and the baseline that picks at random."""

import hashlib
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.directed.pool import DirectedPool
from labelsieve.learners.interface import Matrix, Predictor, Ranking
from labelsieve.learners.members.pool import Pool, Screening


class Rule[Asked: Pool](ABC):
    screening = Screening.DOUBT | Screening.TARGETS
    windowed = False
    """Whether it looks again at the candidates of earlier intervals."""
    directed = False
    """Whether it needs a `DirectedPool`."""

    @abstractmethod
    def rank(self, pool: Asked, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        """As `Sampler.rank`. There is at least one candidate, and `limit` is at least 1."""

    def served(self, pool: Asked, distilled: bool) -> Predictor | None:
        """What scorers run, so that they pass on the candidates that this rule wants."""
        return pool.predictor(self.screening, distilled)


class AtRandom(Rule[Pool]):
    screening = Screening(0)

    def rank(self, pool: Pool, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        """Draws depend on the candidates too, so that no state has to advance between calls."""
        digest = hashlib.blake2b(candidates.tobytes(), digest_size=8).digest()
        draws = np.random.default_rng([pool.data.seed, pool.store.learned, *digest]).random(len(candidates))
        rows = draws.argsort()[:limit]
        return Ranking(rows, draws[rows])


class DirectedRule(Rule[DirectedPool]):
    """It is shown no near-copy of a label or a request, and of picks that are copies only the first counts."""

    directed = True

    def rank(self, pool: DirectedPool, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        if not len(novel := pool.novel(candidates, pending)):
            return Ranking()
        rows, ratios = self.pick(pool, torch.tensor(candidates[novel]), torch.tensor(pending), min(limit, len(novel)))
        picks = candidates[novel[rows]]
        distinct = ~np.tril(pool.copies.between(picks, picks), -1).any(axis=1)
        return Ranking(novel[rows[distinct]], ratios[distinct])

    @abstractmethod
    def pick(self, pool: DirectedPool, x: Tensor, waiting: Tensor, limit: int) -> Ranking: ...
