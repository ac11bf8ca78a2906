"""The pool of models under another query rule: for rare classes, for targets, or by plain margin."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.classification.roster import roster
from labelsieve.learners.classification.sampler import NtkSampler
from labelsieve.learners.directed.balanced_thresholds import balancing_offsets, boundary_ranks
from labelsieve.learners.directed.isolation import Isolation
from labelsieve.learners.directed.predictor import DirectedPredictor
from labelsieve.learners.directed.resemblance import Background, Resemblance, Views
from labelsieve.learners.directed.target_distance import fit_remoteness, remoteness
from labelsieve.learners.interface import Columns, Floats, Ints, Labelled, Matrix, Predictor, Ranking
from labelsieve.learners.members.base import TrainingData
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.rules.galaxy import PENDING, UNLABELLED, Galaxy
from labelsieve.learners.rules.margin_over_width import rank_at_random, rank_by_ratio, top_two_margin
from labelsieve.learners.rules.transductive import RULES, pick_for_targets
from labelsieve.learners.transforms.steps import Chain
from labelsieve.learners.transforms.views import natural_view

_MOST_SCORED = 500
"""Thresholds and ranks come from this many unlabelled events, which are scored again after each change."""
_MOST_TARGETS = 200
_MOST_PLACED = 1000
"""GALAXY places this many of the latest labels in its orderings."""
_EAGER_SEARCH_UNTIL = 100
_CROWDED_ONE_IN = 8
"""Of the searches. They find a rare class of near-copies, and show the pool which class is the common one."""
_LEAN = 0.1
"""A rare class is asked for a little outside its boundary, where its events are least like its labels."""
_UNSURE_MARGIN = 1.2
_REMOTE_PENALTY = 4.0
_NOTHING = Ranking(np.zeros(0, np.int64), np.zeros(0))


def is_directed(options: ModelOptions, targeted: bool) -> bool:
    return targeted or options.goal == "balanced" or options.strategy in ("galaxy", "margin", *RULES)


class _Balance(NamedTuple):
    resemblance: Resemblance | None
    sample_scores: Views
    shares: Floats
    """Of the sample, as the pool predicts them."""


class DirectedSampler(NtkSampler):
    """It keeps no state of its own: all that it adds follows from the pool, the sample and the targets."""

    def __init__(self, options: ModelOptions, seed: int) -> None:
        super().__init__(options, seed)
        strategy = options.strategy
        self._seeks_rare = strategy == "galaxy" or (strategy in ("ntk", "frozen") and options.goal == "balanced")
        self.windowed = self._seeks_rare
        """Each rare label makes its neighbours worth asking, and they may have come before it."""
        self._learn_scales = {name for name, entry in roster(options).items() if entry.learns_scales}
        self._targets = torch.zeros(0, 0, dtype=torch.float32)
        self._balanced: tuple[object, _Balance] | None = None

    def aim(self, targets: Matrix) -> None:
        self._targets = torch.tensor(targets)

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        super().restart(columns, unlabelled, labelled)
        self._geometry = _SampleGeometry(self.pool.data, self._targets)

    def observe(self, unlabelled: Matrix) -> None:
        super().observe(unlabelled)
        self._geometry = _SampleGeometry(self.pool.data, self._targets)

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        strategy, x, waiting = self.options.strategy, torch.tensor(candidates), torch.tensor(pending)
        if strategy == "margin":
            return self._by_margin(candidates, limit)
        if strategy == "random" or not (self._seeks_rare or strategy in RULES or len(self._targets)):
            return super().rank(candidates, pending, limit)
        novel = np.flatnonzero(self.novel(candidates, pending))
        if not limit or not len(novel):
            return _NOTHING
        rule = self._for_rare_classes if self._seeks_rare else self._for_targets
        rows, ratios = rule(x[novel], waiting, min(limit, len(novel)))
        picks = candidates[novel[rows]]
        distinct = ~np.tril(self.copies.between(picks, picks), -1).any(axis=1)
        return Ranking(novel[rows[distinct]], ratios[distinct])

    def predictor(self) -> Predictor | None:
        blend = super().predictor()
        if not isinstance(blend, Blend):
            return None
        strategy, offsets, resemblance = self.options.strategy, None, None
        if self.options.goal == "balanced":
            resemblance, sample_scores, shares = self._balance()
            offsets = balancing_offsets(sample_scores.to_predict.numpy(force=True), blend.calibration.sharpness, shares)
        chain = () if strategy in ("random", "margin") else self._geometry.remoteness
        # The pure transductive rules do not read margins, so candidates must not be screened by them.
        blend = replace(blend, screens=False) if strategy in RULES else blend
        isolation = self._geometry.isolation if self._seeks_rare or resemblance else None
        bands = self._bands() if self._seeks_rare else None
        return DirectedPredictor(blend, offsets, bands, chain, isolation, resemblance, strategy == "galaxy")

    def _varied(self, sample: Matrix) -> Tensor:
        """Class shares and targets are about the whole stream, copies included."""
        return torch.tensor(sample)

    def _by_margin(self, candidates: Matrix, limit: int) -> Ranking:
        if self.store.class_count < 2:
            return rank_at_random(candidates, limit, [self.seed, self.store.learned])
        margins = top_two_margin(self._asking_scores(torch.tensor(candidates))).double().numpy(force=True)
        rows = margins.argsort(kind="stable")[:limit]
        return Ranking(rows, margins[rows])

    def _for_targets(self, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        strategy, targets = self.options.strategy, self._geometry.reference
        targets = targets[self._random().permutation(len(targets))[:_MOST_TARGETS]] if len(targets) else x
        posterior, embed = self.pool.uncertainty()
        posterior = posterior.expecting(embed(waiting)) if len(waiting) else posterior
        rule, worth = next((rule for rule in RULES if rule == strategy), None), None
        if rule is None:
            worth = torch.exp(-top_two_margin(self.scores(x)) / _UNSURE_MARGIN)
        rows, gains = pick_for_targets(posterior, embed(x), embed(targets), rule or "itl", limit, worth)
        return Ranking(rows, np.exp(-gains))

    def _for_rare_classes(self, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        """Some requests search for new classes, and the others work on the boundaries of the known ones."""
        numbers = self.store.learned + len(waiting) + np.arange(limit)
        one_in = np.where(numbers < _EAGER_SEARCH_UNTIL, 4, 10) if self.store.class_count > 1 else 1
        searching = numbers % one_in == 0
        found = self._search(x, waiting, (numbers // one_in % _CROWDED_ONE_IN == 0)[searching].tolist())
        rest = np.setdiff1d(np.arange(len(x)), found)
        rows, ratios = np.zeros(limit, np.int64), np.zeros(limit)
        rows[searching] = found
        if not searching.all():
            rule = self._by_galaxy if self.options.strategy == "galaxy" else self._by_boundaries
            picked, ratios[~searching] = rule(x[rest], torch.cat([waiting, x[found]]), limit - len(found))
            rows[~searching] = rest[picked]
        return Ranking(rows, ratios)

    def _search(self, x: Tensor, waiting: Tensor, crowded: list[bool]) -> Ints:
        if not crowded:
            return _NOTHING.rows
        # With targets, only the candidates that are most like them are searched.
        penalties = self._penalty(x).numpy(force=True)
        rows = np.flatnonzero(penalties <= np.sort(penalties)[len(crowded) - 1])
        asked = torch.cat([self.store.core.x, waiting])
        return rows[self._geometry.isolation.pick(x[rows], asked, crowded)]

    def _by_boundaries(self, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        counts = self.store.core.classes.bincount(minlength=self.store.class_count).double().numpy(force=True)
        resemblance, sample_scores, _ = self._balance()
        lean = _LEAN * resemblance.say if resemblance else 0.0
        scores, usual = ((each + lean).numpy(force=True) for each in (self._asking_scores(x), sample_scores.to_ask))
        ranks = torch.tensor(boundary_ranks(scores, usual, counts))
        ranks = (ranks + 1 / _MOST_SCORED) * self._penalty(x)
        rows = ranks.argsort(stable=True)[: 5 * limit + 16]
        posterior, embed = self.pool.uncertainty()
        points = embed(x[rows])
        # The width cancels, except for what open requests and earlier picks take off it.
        numerators = ranks[rows] * posterior.variance(points).sqrt()
        posterior = posterior.expecting(embed(waiting)) if len(waiting) else posterior
        picked, ratios = rank_by_ratio(posterior, points, numerators, limit)
        return Ranking(rows.numpy(force=True)[picked], ratios)

    def _by_galaxy(self, x: Tensor, waiting: Tensor, limit: int) -> Ranking:
        states = np.repeat([UNLABELLED, PENDING], [len(x), len(waiting)])
        rows = self._galaxy(self.scores(torch.cat([x, waiting])), states).ask(limit)
        # After drift, the labels that are left may all be of one class.
        return Ranking(rows, np.zeros(limit)) if len(rows) else self._by_boundaries(x, waiting, limit)

    def _galaxy(self, scores: Tensor, states: Ints) -> Galaxy:
        """These rows among the labels. Each label stands where the model would put it had it not learned it.

        So answers keep narrowing a cut although the model learns each at once. Each class also has one label where
        training puts it, at the top, since a class's only label would otherwise be lost among the rest.
        """
        posterior, _ = self.pool.uncertainty()
        count = min(len(posterior), _MOST_PLACED)
        classes = posterior.y.argmax(dim=1)
        known = torch.unique(classes)
        placed = torch.cat([scores, posterior.left_out(count), self.store.one_hot(known)])
        return Galaxy(
            placed.numpy(force=True), np.array([*states, *classes[len(classes) - count :].tolist(), *known.tolist()])
        )

    def _bands(self) -> Floats:
        bands = np.zeros((self.store.class_count, 2))
        if self.options.strategy == "galaxy":
            for k, band in self._galaxy(torch.zeros(0, len(bands), dtype=torch.float32), _NOTHING.rows).bands().items():
                bands[k] = band
            if len(bands) == 2:
                bands[0] = -bands[1, ::-1]
        return bands

    def _asking_scores(self, x: Tensor) -> Tensor:
        scores = self.scores(x)
        resemblance = self._balance().resemblance if self.options.goal == "balanced" else None
        return resemblance(self._geometry.isolation, x, scores)[0].to_ask if resemblance else scores

    def _balance(self) -> _Balance:
        key = self.pool.blend, self._geometry
        if self._balanced is None or self._balanced[0] != key:
            scores = self.scores(self._geometry.scored)
            counts = scores.argmax(dim=1).bincount(minlength=scores.shape[1]).numpy(force=True)
            scaled = sum(weight for name, weight in self.status().weights.items() if name in self._learn_scales)
            fitted = Resemblance.fit(self._geometry.background, scores, self.store.core, scaled)
            resemblance, views = fitted or (None, Views(scores, scores))
            self._balanced = key, _Balance(resemblance, views, counts / max(len(scores), 1))
        return self._balanced[1]

    def _penalty(self, x: Tensor) -> Tensor:
        """(n,) 1 for events like the targets, and more for others."""
        chain = self._geometry.remoteness
        return (
            torch.exp(_REMOTE_PENALTY * remoteness(chain, x).double().clamp(max=10.0))
            if chain
            else torch.ones(len(x), dtype=torch.float32)
        )

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.store.learned])


class _SampleGeometry:
    """What follows from the unlabelled sample and the targets alone. Each part is computed when first needed."""

    def __init__(self, data: TrainingData, targets: Tensor) -> None:
        self._columns, self._sample, self._targets = data.columns, data.unlabelled, targets
        self.reference = targets if len(targets) else self._sample
        """The events on which the model should be good."""
        # Sampled events are either scored or compared with, since one that meets itself would look too common.
        step = max(len(self.reference) // (_MOST_SCORED + 1) + 1, 1 if len(targets) else 4)
        self.scored = self.reference[::step]
        self._unscored = self._sample if len(targets) else self._sample[torch.arange(len(self._sample)) % step > 0]

    @cached_property
    def view(self) -> Chain:
        return natural_view(self._columns, self._sample if len(self._sample) else self._targets)

    @cached_property
    def isolation(self) -> Isolation:
        return Isolation.fit(self.view, self._unscored)

    @cached_property
    def background(self) -> Background:
        return Background(self.isolation, self.scored)

    @cached_property
    def remoteness(self) -> Chain:
        return fit_remoteness(self.view, self._sample, self._targets) if len(self._targets) else ()
