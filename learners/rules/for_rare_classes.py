"""Asks so that every class gets its share of labels. GALAXY and plain margin are the rules to compare with."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.directed.balanced_thresholds import boundary_ranks
from labelsieve.learners.directed.pool import MOST_SCORED, DirectedPool
from labelsieve.learners.directed.predictor import DirectedPredictor
from labelsieve.learners.directed.search import pick_isolated
from labelsieve.learners.directed.spacing import spaced
from labelsieve.learners.interface import NO_SERIALS, Floats, Ints, Matrix, Ranking
from labelsieve.learners.margins import top_two_margin
from labelsieve.learners.members.pool import Screening
from labelsieve.learners.rules.base import AtRandom, DirectedRule, Rule
from labelsieve.learners.rules.galaxy import PENDING, UNLABELLED, Galaxy
from labelsieve.learners.rules.margin_over_width import rank_by_ratio

_MOST_PLACED = 1000
"""GALAXY places this many of the latest labels in its orderings."""
_EAGER_SEARCH_UNTIL = 100
_CROWDED_ONE_IN = 8
"""Of the searches. They find a rare class of near-copies, and show the pool which class is the common one."""
_LEAN = 0.4
"""A rare class is asked for outside its boundary, where its events are least like its labels."""
_RANK_FLOOR = 0.01
"""Added to every rank: among events that are all near a boundary, the furthest from the labels is the best."""


class SmallestMargin(Rule[DirectedPool]):
    screening, directed = Screening.DOUBT, True

    def rank(self, pool: DirectedPool, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        if pool.store.class_count < 2:
            return AtRandom().rank(pool, candidates, pending, limit)
        margins = top_two_margin(pool.asking_scores(torch.tensor(candidates))).double().numpy(force=True)
        rows = margins.argsort(kind="stable")[:limit]
        return Ranking(rows, margins[rows])


class ForRareClasses(DirectedRule):
    """Some requests search for new classes, and the others work on the boundaries of the known ones."""

    windowed = True
    """Each rare label makes its neighbours worth asking, and they may have come before it."""

    def pick(self, pool: DirectedPool, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        numbers = pool.store.learned + len(waiting) + np.arange(limit)
        one_in = np.where(numbers < _EAGER_SEARCH_UNTIL, 4, 10) if pool.store.class_count > 1 else 1
        searching = numbers % one_in == 0
        found = _search(pool, x, waiting, (numbers // one_in % _CROWDED_ONE_IN == 0)[searching].tolist())
        rest = np.setdiff1d(np.arange(len(x)), found)
        rows, ratios = np.zeros(limit, np.int64), np.zeros(limit)
        rows[searching] = found
        if not searching.all():
            asked = torch.cat([waiting, x[found.tolist()]])
            picked, ratios[~searching] = self._refine(pool, x[rest.tolist()], asked, limit - len(found))
            rows[~searching] = rest[picked]
        return Ranking(rows, ratios)

    def served(self, pool: DirectedPool, distilled: bool) -> DirectedPredictor | None:
        served, bands = pool.predictor(self.screening, distilled), np.zeros((pool.store.class_count, 2))
        return served and replace(served, bands=bands, isolation=pool.geometry.isolation)

    def _refine(self, pool: DirectedPool, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        counts = pool.store.core.y.bincount(minlength=pool.store.class_count).double().numpy(force=True)
        resemblance, sample_scores, _ = pool.balance()
        lean = _LEAN * resemblance.say if resemblance else 0.0
        scores, usual = ((each + lean).numpy(force=True) for each in (pool.asking_scores(x), sample_scores.to_ask))
        ranks, geometry = torch.tensor(boundary_ranks(scores, usual, counts)), pool.geometry
        if not resemblance:
            return _by_width(pool, x, waiting, (ranks + 1 / MOST_SCORED) * geometry.penalty(x), limit)
        points, asked = (geometry.isolation.embed(each) for each in (x, torch.cat([pool.store.core.x, waiting])))
        return spaced(points, (ranks + _RANK_FLOOR) * geometry.penalty(x), asked, geometry.background.sample, limit)


class ByGalaxy(ForRareClasses):
    def served(self, pool: DirectedPool, distilled: bool) -> DirectedPredictor | None:
        served = super().served(pool, distilled)
        return served and replace(served, bands=_bands(pool), blend_asks=True)

    def _refine(self, pool: DirectedPool, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        states = np.repeat([UNLABELLED, PENDING], [len(x), len(waiting)])
        rows = _galaxy(pool, pool.scores(torch.cat([x, waiting])), states).ask(limit)
        # After drift, the labels that are left may all be of one class.
        return Ranking(rows, np.zeros(limit)) if len(rows) else super()._refine(pool, x, waiting, limit)


def _search(pool: DirectedPool, x: Tensor, waiting: Tensor, crowded: list[bool]) -> Ints:
    if not crowded:
        return NO_SERIALS
    # With targets, only the candidates that are most like them are searched.
    penalties = pool.geometry.penalty(x).numpy(force=True)
    rows = np.flatnonzero(penalties <= np.sort(penalties)[len(crowded) - 1])
    asked = torch.cat([pool.store.core.x, waiting])
    return rows[pick_isolated(pool.geometry.isolation, x[rows.tolist()], asked, crowded)]


def _by_width(pool: DirectedPool, x: Tensor, waiting: Tensor, ranks: Tensor, limit: int) -> Ranking:
    """While no class is rare, labels teach most right at the boundaries."""
    rows, uncertainty = ranks.argsort(stable=True)[: 5 * limit + 16], pool.uncertainty()
    points = uncertainty.embed(x[rows])
    # The width cancels, except for what open requests and earlier picks take off it.
    numerators = ranks[rows] * uncertainty.posterior.variance(points).sqrt()
    picked, ratios = rank_by_ratio(uncertainty.expecting(waiting).posterior, points, numerators, limit)
    return Ranking(rows.numpy(force=True)[picked], ratios)


def _galaxy(pool: DirectedPool, scores: Tensor, states: Ints) -> Galaxy:
    """These rows among the labels. Each label stands where the model would put it had it not learned it.

    So answers keep narrowing a cut although the model learns each at once. Each class also has one label where
    training puts it, at the top, since a class's only label would otherwise be lost among the rest.
    """
    posterior, _ = pool.uncertainty()
    count, classes = min(len(posterior), _MOST_PLACED), posterior.y.argmax(dim=1)
    known = torch.unique(classes)
    placed = torch.cat([scores, posterior.left_out(count), pool.store.one_hot(known)]).numpy(force=True)
    return Galaxy(placed, np.array([*states, *classes[len(classes) - count :].tolist(), *known.tolist()]))


def _bands(pool: DirectedPool) -> Floats:
    bands = np.zeros((pool.store.class_count, 2))
    for k, band in _galaxy(pool, torch.zeros(0, len(bands), dtype=torch.float32), NO_SERIALS).bands().items():
        bands[k] = band
    if len(bands) == 2:
        bands[0] = -bands[1, ::-1]
    return bands
