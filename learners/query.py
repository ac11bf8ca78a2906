"""Query rules: which candidates deserve a label, given a posterior. They have no side effects."""

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Ranking
from labelsieve.learners.posterior import Posterior


def top_two_margin(scores: Tensor) -> Tensor:
    """(n,) The lead of the best class over the next. It is 1 with fewer than two, so that widths alone decide."""
    if scores.shape[1] < 2:
        return scores.new_ones(len(scores))
    best = scores.topk(2, dim=1).values
    return best[:, 0] - best[:, 1]


def rank_by_ratio(posterior: Posterior, points: Tensor, margins: Tensor, limit: int) -> Ranking:
    """Pick by smallest margin / width, counting each pick as observed before the next."""
    covariance = posterior.covariance(points, points)
    variances = covariance.diagonal().clone()
    rows, ratios = [], []
    for _ in range(min(limit, len(points))):
        ratio = torch.where(variances > posterior.ridge, margins / variances.sqrt(), torch.inf)
        row = int(ratio.argmin())
        if ratio[row].isinf():
            break
        rows.append(row)
        ratios.append(float(ratio[row]))
        column = covariance[row] / (covariance[row, row] + posterior.ridge).sqrt()
        covariance = covariance - torch.outer(column, column)
        variances = covariance.diagonal().clone()
    return Ranking(np.array(rows, dtype=np.int64), np.array(ratios, dtype=np.float64))
