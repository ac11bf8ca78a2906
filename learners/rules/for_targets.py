"""Asks for the labels that teach most about the targets, or about the whole stream where there are none."""

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.directed.pool import DirectedPool
from labelsieve.learners.interface import Matrix, Ranking
from labelsieve.learners.margins import top_two_margin
from labelsieve.learners.members.pool import Screening
from labelsieve.learners.rules.base import DirectedRule
from labelsieve.learners.rules.margin_over_width import MarginOverWidth
from labelsieve.learners.rules.transductive import Gain, pick_for_targets

_MOST_TARGETS = 200
_UNSURE_MARGIN = 1.2


class ForTargets(DirectedRule):
    """A transductive rule as published. It reads no margin, so candidates must not be screened by one."""

    screening = Screening.TARGETS

    def __init__(self, gain: Gain = "itl") -> None:
        self._gain = gain

    def pick(self, pool: DirectedPool, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        targets, (posterior, embed) = pool.geometry.reference, pool.uncertainty().expecting(waiting)
        targets = targets[pool.random().permutation(len(targets))[:_MOST_TARGETS].tolist()] if len(targets) else x
        rows, gains = pick_for_targets(posterior, embed(x), embed(targets), self._gain, limit, self._worth(pool, x))
        return Ranking(rows, np.exp(-gains))

    def _worth(self, pool: DirectedPool, x: Tensor) -> Tensor | None:
        return None


class UnsureNearTargets(ForTargets):
    """ITL, weighted by the pool's doubt. Until a target has been seen, it is the usual rule."""

    screening = Screening.DOUBT | Screening.TARGETS

    def rank(self, pool: DirectedPool, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        rank = super().rank if len(pool.targets) else MarginOverWidth().rank
        return rank(pool, candidates, pending, limit)

    def _worth(self, pool: DirectedPool, x: Tensor) -> Tensor:
        return torch.exp(-top_two_margin(pool.asking_scores(x)) / _UNSURE_MARGIN)
