"""Query rules: which candidates deserve a label. They have no side effects."""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import Matrix, Ranking
from labelsieve.learners.kernels.posterior import Posterior

SURE_MARGIN = 0.4
_MARGIN_FLOOR = 0.03
"""Added to every margin: among events that are all nearly on the boundary, the widest is the best."""
_INFLUENCE_POWER, _MOST_INFLUENCE = 0.4, 2.0
_UNSURE_MARGIN = 0.2


def top_two_margin(scores: Tensor) -> Tensor:
    """(n,) The lead of the best class over the next. It is 1 with fewer than two, so that widths alone decide."""
    if scores.shape[1] < 2:
        return scores.new_ones(len(scores))
    if scores.shape[1] == 2:
        return (scores[:, 0] - scores[:, 1]).abs_()
    return lead_of(scores.argmax(dim=1), scores)


def lead_of(classes: Tensor, scores: Tensor) -> Tensor:
    """(n,) Each row's score for its class, less the best of the others."""
    own = classes[:, None]
    return scores.gather(1, own)[:, 0] - scores.scatter(1, own, -torch.inf).amax(dim=1)


def spot_checks(scores: Tensor, classes: Sequence[int], count: int, surest: bool) -> list[int]:
    """Up to `count` rows that the model surely puts in these classes, which take turns.

    Typical ones also teach something. The `surest` are seldom wrong by chance, and so settle a dispute sooner.
    """
    if not classes or not len(scores):
        return []
    margins, predicted, by_class = top_two_margin(scores), scores.argmax(dim=1), []
    keys = -margins if surest else (margins - 1).abs()
    for checked in classes:
        rows = ((predicted == checked) & (margins >= SURE_MARGIN)).nonzero()[:, 0]
        by_class.append(rows[keys[rows].argsort(stable=True)[:count]].tolist())
    return [row for turn in zip_longest(*by_class) for row in turn if row is not None][:count]


def weighed_margin(margins: Tensor, influences: Tensor | float) -> Tensor:
    return (margins + _MARGIN_FLOOR) / influences


def least_ratio(margins: Tensor) -> Tensor:
    """The ratio at the greatest width and influence."""
    return weighed_margin(margins, _MOST_INFLUENCE)


def influence(posterior: Posterior, points: Tensor, sample: Tensor) -> Tensor:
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
    return ((told / told.mean()) ** _INFLUENCE_POWER).clamp(1 / _MOST_INFLUENCE, _MOST_INFLUENCE)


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


def rank_at_random(candidates: Matrix, limit: int, seed: Sequence[int]) -> Ranking:
    """The baseline. Draws depend on the candidates too, so that no state has to advance between calls."""
    digest = hashlib.blake2b(candidates.tobytes(), digest_size=8).digest()
    draws = np.random.default_rng([*seed, *digest]).random(len(candidates))
    rows = draws.argsort()[:limit]
    return Ranking(rows, draws[rows])
