"""Cohn's rule, for numbers: ask for the label that most lowers the mean variance of predictions.

That is VTL, with a sample of the stream as its targets unless there are others.
"""

import torch
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import Matrix, Ranking
from labelsieve.learners.regression.pool import RegressionPool
from labelsieve.learners.rules.base import Rule
from labelsieve.learners.rules.transductive import pick_for_targets

_REFERENCE_POINTS = 256
_VARIANCE_POWER, _LEAST_VARIANCE_SHARE = 0.8, 0.7


class Cohn(Rule[RegressionPool]):
    def rank(self, pool: RegressionPool, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        x, (posterior, embed) = torch.tensor(candidates), pool.uncertainty().expecting(torch.tensor(pending))
        # The points whose variance counts are drawn anew after each label, so that no few are favoured.
        reference = next(each for each in (pool.targets, pool.data.unlabelled, x) if len(each))
        reference = reference[torch.tensor(pool.random().permutation(len(reference))[:_REFERENCE_POINTS])]
        worth = _worth(pool, x, posterior.variance(points := embed(x)))
        rows, gains = pick_for_targets(posterior, points, embed(reference), "vtl", limit, worth)
        return Ranking(rows, 1 / gains.clip(min=1e-30))


def _worth(pool: RegressionPool, x: Tensor, variances: Tensor) -> Array | None:
    """The posterior knows only distances. Its variances are corrected by the errors actually seen nearby."""
    if not (estimator := pool.estimator()):
        return None
    errors = estimator.forecast(x).rough_deviation.square().mean(dim=1)
    # Without noise, variances near labels fall far below any error seen, and picks would crowd there.
    return errors / variances.clamp(min=_LEAST_VARIANCE_SHARE * float(variances.mean()) + 1e-9) ** _VARIANCE_POWER
