"""The default query rule: ask where the margin is smallest beside the width of the NTK posterior."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.classification.pool import ClassPool
from labelsieve.learners.interface import Matrix, Ranking
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.margins import MOST_INFLUENCE, SURE_MARGIN, spot_checks, top_two_margin, weighed_margin
from labelsieve.learners.rules.base import Rule

_INFLUENCE_POWER, _UNSURE_MARGIN = 0.4, 0.2
_INFLUENCE_SAMPLE, _INFLUENCE_UNTIL = 256, 600
"""Influence is measured on this many unlabelled events, while there are at most so many labels."""
_REQUESTS_PER_CHECK = 12


class MarginOverWidth(Rule[ClassPool]):
    def rank(self, pool: ClassPool, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        if not len(novel := pool.novel(candidates, pending)):
            return Ranking()
        candidates = candidates[novel]
        x, waiting = torch.tensor(candidates), torch.tensor(pending)
        scores, (posterior, embed) = pool.scores(x), pool.uncertainty().expecting(waiting)
        points, sample, influences = embed(x), pool.data.unlabelled, torch.ones(len(x), dtype=torch.float32)
        if pool.store.class_count > 1 and len(posterior) <= _INFLUENCE_UNTIL and len(sample):
            drawn = torch.tensor(pool.random().permutation(len(sample))[:_INFLUENCE_SAMPLE])
            influences = influence(posterior, points, embed(sample[drawn]))
        weighed = weighed_margin(top_two_margin(pool.leaned(scores)), influences)
        if checks := _checks(pool, scores, waiting, limit):
            weighed[checks] = 0.0
        rows, ratios = rank_by_ratio(posterior, points, weighed, limit, pool.copies.between(candidates, candidates))
        return Ranking(novel[rows], ratios)


def _checks(pool: ClassPool, scores: Tensor, pending: Tensor, limit: int) -> list[int]:
    """The candidates to ask about because the model is sure of them, when that sureness needs testing."""
    if not pool.blend or not (classes := pool.blend.checked_classes):
        return []
    # Where answers are slow, checks go on at little more than their usual share of the requests.
    open_checks = int((top_two_margin(pool.scores(pending)) >= SURE_MARGIN).sum()) if len(pending) else 0
    count = 1 + len(classes) * (len(pending) + limit) // _REQUESTS_PER_CHECK - open_checks
    return spot_checks(scores.numpy(force=True), classes, max(count, 0), pool.blend.in_dispute)


def influence(posterior: Posterior, points: Tensor, sample: Tensor) -> Array:
    """(n,) How much a label at each point would tell about the sample's unsure events, against the points' mean."""
    kernel = posterior.kernel
    # The sample is the larger side, so its kernel values serve twice and are never solved for.
    to_sample = kernel(posterior.points.float(), sample.float()).double()
    to_points = kernel(posterior.points, points)
    solved = posterior.solve(to_points)
    covariance = kernel(points, sample) - solved.T @ to_sample
    variance = kernel.diagonal(points) - (solved * to_points).sum(dim=0)
    unsure = torch.exp(-top_two_margin(to_sample.T @ posterior.coefficients) / _UNSURE_MARGIN)
    told = covariance.square() @ unsure / (variance + posterior.ridge) + 1e-12
    return ((told / told.mean()) ** _INFLUENCE_POWER).clamp(1 / MOST_INFLUENCE, MOST_INFLUENCE)


def rank_by_ratio(
    posterior: Posterior, points: Tensor, margins: Tensor, limit: int, copies: NDArray[np.bool_] | None = None
) -> Ranking:
    """Pick by smallest margin / width, counting each pick as observed before the next.

    `copies` is (n, n) booleans: a pick rules out its copies.
    """
    covariance = posterior.covariance(points, points).numpy(force=True)
    numerators = margins.double().numpy(force=True).copy()
    variances = covariance.diagonal().copy()
    explained = np.zeros((min(limit, len(variances)), len(variances)))
    rows, ratios = [], []
    for pick in range(len(explained)):
        ratio = numerators / np.sqrt(variances.clip(min=1e-9))
        row = int(ratio.argmin())
        if not np.isfinite(ratio[row]):
            break
        rows.append(row)
        ratios.append(ratio[row])
        numerators[row] = np.inf
        if copies is not None:
            numerators[copies[row]] = np.inf
        remaining = covariance[row] - explained[:pick, row] @ explained[:pick]
        explained[pick] = remaining / np.sqrt(max(variances[row], 0.0) + posterior.ridge)
        variances -= explained[pick] ** 2
    return Ranking(np.array(rows, dtype=np.int64), np.array(ratios, dtype=np.float64))
