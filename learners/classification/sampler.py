"""The NTK selective sampler: a pool of models, asked by margin / width."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.classification.pool import Pool
from labelsieve.learners.classification.roster import roster
from labelsieve.learners.interface import (
    Arrays,
    Columns,
    Floats,
    Ints,
    Labelled,
    Matrix,
    Predictor,
    Ranking,
    SamplerStatus,
    under,
    within,
)
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.base import TrainingData, Uncertainty
from labelsieve.learners.members.label_store import Labels, LabelStore
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.rules.copies import Copies
from labelsieve.learners.rules.margin_over_width import (
    SURE_MARGIN,
    influence,
    rank_at_random,
    rank_by_ratio,
    spot_checks,
    top_two_margin,
    weighed_margin,
)

_INFLUENCE_SAMPLE, _INFLUENCE_UNTIL = 256, 600
"""Influence is measured on this many unlabelled events, while there are at most so many labels."""
_REQUESTS_PER_CHECK = 12
_LEAST_TO_DISTIL = 1000
_SURE_WIDTHS = 1.5


class NtkSampler:
    steered = True
    windowed = False

    def __init__(self, options: ModelOptions, seed: int) -> None:
        self.options = options
        self.seed = seed % 2**63
        self._entries = roster(options)

    def aim(self, targets: Matrix) -> None:
        """With targets, `make_sampler` gives a `DirectedSampler` instead."""

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self.store = LabelStore(columns.narrowed(self.options.capacity), len(columns.kind))
        self.copies = Copies(columns)
        self.pool = Pool(
            self._entries,
            TrainingData(columns, self._varied(unlabelled), self.store, self.seed),
            adapts=self.options.strategy != "frozen",
        )
        labels = Labels.of(labelled)
        self.pool.learn(labels.take(labels.serials.argsort()), labelled.untimely)

    def observe(self, unlabelled: Matrix) -> None:
        self.pool.observe(self._varied(unlabelled))

    def learn(self, labelled: Labelled) -> None:
        self.pool.learn(Labels.of(labelled), labelled.untimely)

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        self.pool.note_quizzes(mistakes)

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        if self.options.strategy == "random":
            return rank_at_random(candidates, limit, [self.seed, self.store.learned])
        novel = self.novel(candidates, pending)
        if not limit or not novel.any():
            return Ranking(np.zeros(0, np.int64), np.zeros(0))
        candidates = candidates[novel]
        x, waiting = torch.tensor(candidates), torch.tensor(pending)
        scores = self.scores(x)
        margins = top_two_margin(scores)
        posterior, embed = self.pool.uncertainty()
        posterior, points = posterior.expecting(embed(waiting)) if len(waiting) else posterior, embed(x)
        weighed = weighed_margin(margins, self._influences(Uncertainty(posterior, embed), points))
        if checks := self._spot_checks(scores, waiting, limit):
            weighed[checks] = 0.0
        rows, ratios = rank_by_ratio(posterior, points, weighed, limit, self.copies.between(candidates, candidates))
        return Ranking(np.flatnonzero(novel)[rows], ratios)

    def sure(self, picks: Matrix, ratios: Floats) -> NDArray[np.bool_]:
        """The margin is well above the width. A pick of ratio 0 is there to test the model, whatever it believes."""
        margins = top_two_margin(self.scores(torch.tensor(picks))).numpy(force=True)
        return (margins > _SURE_WIDTHS * self.widths(picks)) & (ratios > 0) & (self.store.class_count > 1)

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """The rule keeps no record of its requests: they come back as `pending`."""

    def widths(self, x: Matrix) -> Floats:
        posterior, embed = self.leader()
        return posterior.variance(embed(x)).sqrt().numpy(force=True)

    def excess_risk_bound(self, x: Matrix) -> Floats:
        if self.store.class_count < 2:
            return np.ones(len(x))
        margins = top_two_margin(self.scores(torch.tensor(x))).numpy(force=True)
        bounds: Floats = np.clip(2 * self.widths(x) - margins, 0.0, 1.0)
        return bounds

    def predictor(self) -> Predictor | None:
        blend = self.pool.blend
        return replace(blend, screens=False) if blend and self.options.strategy == "random" else blend

    def distilled_predictor(self) -> Predictor | None:
        predictor, sample = self.predictor(), self.pool.data.unlabelled
        if not isinstance(predictor, Blend) or len(sample) < _LEAST_TO_DISTIL or self.store.class_count < 2:
            return predictor
        return predictor.distilled(sample, self.store.core.x)

    def leader(self) -> tuple[Posterior, Callable[[Matrix], Tensor]]:
        """The posterior that gives the widths, and the map from encoded events to its points."""
        posterior, embed = self.pool.uncertainty()
        return posterior, lambda x: embed(torch.tensor(x))

    def held(self) -> Ints:
        return self.store.serials().numpy(force=True)

    def status(self) -> SamplerStatus:
        return self.pool.status()

    def arrays(self) -> Arrays:
        return under("memory", self.store.arrays()) | under("pool", self.pool.arrays())

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self.restart(columns, unlabelled, Labelled(labelled.serials[:0], labelled.x[:0], labelled.classes[:0]))
        self.store.restore(within("memory", arrays), Labels.of(labelled))
        self.pool.restore(within("pool", arrays))

    def novel(self, x: Matrix, pending: Matrix) -> NDArray[np.bool_]:
        """Whether each row is no near-copy of an open request, or of labels that settle it."""
        core = self.store.core
        settled = self.copies.settled(x, core.x.numpy(force=True), core.classes.numpy(force=True))
        novel: NDArray[np.bool_] = ~(settled | self.copies.between(x, pending).any(axis=1))
        return novel

    def scores(self, x: Tensor) -> Tensor:
        return self.pool.blend(x) if self.pool.blend else torch.zeros(len(x), 0, dtype=torch.float32)

    def _varied(self, sample: Matrix) -> Tensor:
        """A flood of copies would bend every view, and draw the picks towards itself."""
        return torch.tensor(sample[self.copies.best_without_floods(sample, np.arange(len(sample)), len(sample))])

    def _influences(self, uncertainty: Uncertainty, points: Tensor) -> Tensor:
        unlabelled, (posterior, embed) = self.pool.data.unlabelled, uncertainty
        if self.store.class_count < 2 or len(posterior) > _INFLUENCE_UNTIL or not len(unlabelled):
            return torch.ones(len(points), dtype=torch.float32)
        rows = np.random.default_rng([self.seed, self.store.learned]).permutation(len(unlabelled))
        sample = unlabelled[torch.tensor(rows[:_INFLUENCE_SAMPLE])]
        return influence(posterior, points, embed(sample))

    def _spot_checks(self, scores: Tensor, pending: Tensor, limit: int) -> list[int]:
        """The candidates to ask about because the model is sure of them, when that sureness needs testing."""
        blend = self.pool.blend
        if not blend or not (classes := blend.checked_classes):
            return []
        # Where answers are slow, checks go on at little more than their usual share of the requests.
        open_checks = int((top_two_margin(self.scores(pending)) >= SURE_MARGIN).sum()) if len(pending) else 0
        count = 1 + len(classes) * (len(pending) + limit) // _REQUESTS_PER_CHECK - open_checks
        return spot_checks(scores, classes, max(count, 0), blend.in_dispute)
