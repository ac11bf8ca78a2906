"""The paper's strategies under a budget, which steers one factor on their confidence terms.

`rank` gives each pick the least factor at which the rule would ask, and the budget's gamma is the factor in force.
The two actions' rewards sum to 1, so one regression of P(second class | x) - 1/2 serves both, and every learner can
take every label. Nothing about a request has to be remembered until its answer comes.
"""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.arrays import on_host
from labelsieve.learners.interface import (
    Arrays,
    Columns,
    Floats,
    Ints,
    Labelled,
    Matrix,
    Ranking,
    SamplerStatus,
    under,
    within,
)
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.options import PaperOptions
from labelsieve.learners.paper.draws import draw_learners, uniforms
from labelsieve.learners.paper.elimination import Grid, Mask, outplayed
from labelsieve.learners.paper.network import mirrored_network, train_further
from labelsieve.learners.paper.rule import FROZEN_KERNEL, KEPT_WHEN_FULL, classes_after, frozen_gamma, trained_gamma
from labelsieve.learners.paper.served_network import network_arrays, stored_network
from labelsieve.learners.paper.setting import PaperSetting
from labelsieve.learners.paper.steered_model import SteeredModel, least_factor
from labelsieve.learners.strategies import ModelName

COMPLEXITIES = (1.0, 2.0, 4.0)
"""The values of S among which `paper-select` chooses."""
_LEAST_RIDGE, _MOST_RIDGE = 2.0**-8, 2.0**4
_STEPS_PER_LABEL = 20
_TRAINED_RIDGE_SHARE = 0.25
"""A network that stops short of its optimum is held back by that already."""


def matched_ridge(complexity: float, options: PaperOptions) -> float:
    """Noise over signal, squared. A reward deviates by at most 1/2."""
    return min(max((options.noise_scale / 2 / max(complexity, 1e-9)) ** 2, _LEAST_RIDGE), _MOST_RIDGE)


class SteeredSampler(PaperSetting):
    steered = True
    windowed = False
    _model: SteeredModel
    _held: Ints
    _timely: Mask
    """Which of the held labels may judge the learners."""
    _posteriors: dict[int, Posterior]
    """By surviving learner. All hold the same labels, in the order of `_held`."""
    _converted: SteeredModel | None
    """The model of a past round, which is served under the online-to-batch conversion."""

    def __init__(self, model: ModelName, options: PaperOptions, capacity: int, seed: int) -> None:
        self._options = options
        self._most_labels = capacity
        self._seed = seed
        self._trained = model == "paper-gd"
        self._complexities = COMPLEXITIES if model == "paper-select" else (options.complexity,)
        self._names = [f"S={each:g}" for each in COMPLEXITIES] if model == "paper-select" else [model]
        self._slack = options.horizon**-0.5 if self._trained else 0.0
        self._eliminations: Ints = np.zeros(len(self._names), dtype=np.int64)

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self._reset(columns)
        self.learn(labelled)

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        """One drawn learner picks, since each pick narrows the widths of the next."""
        if limit <= 0 or not len(candidates):
            return Ranking()
        model, learner = self._model, int(draw_learners(self._model.chances, candidates[-1:], self._seed)[0])
        posterior = self._posteriors[learner].expecting(model.features(model.points(pending)))
        points, gamma = model.points(candidates), self._gamma(learner)
        gaps, features = model.gaps(points)[:, learner], model.features(points)
        covariance = posterior.covariance(features, features).numpy(force=True)
        variances, explained = covariance.diagonal().copy(), np.zeros((min(limit, len(gaps)), len(gaps)))
        rows, factors = np.zeros(len(explained), dtype=np.int64), np.zeros(len(explained))
        for pick in range(len(explained)):
            needed = least_factor(gaps, gamma * np.sqrt(variances.clip(min=0)) + self._slack)
            needed[rows[:pick]] = np.inf
            row = rows[pick] = needed.argmin()
            factors[pick] = needed[row]
            remaining = covariance[row] - explained[:pick, row] @ explained[:pick]
            explained[pick] = remaining / math.sqrt(max(variances[row], 0) + posterior.ridge)
            variances -= explained[pick] ** 2
        return Ranking(rows, factors)

    def sure(self, picks: Matrix, ratios: Floats) -> NDArray[np.bool_]:
        """Those that the unscaled confidence terms would not ask about."""
        return ratios > 1

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """Open requests come back as `pending`."""

    def learn(self, labelled: Labelled) -> None:
        if not len(labelled.serials):
            return
        class_count = classes_after(self._model.class_count, labelled)
        self._offer_for_batch_conversion(len(labelled.serials))
        newest = slice(-self._capacity, None)
        serials, x, classes = labelled.serials[newest], labelled.x[newest], labelled.y[newest]
        if len(self._held) + len(serials) > self._capacity:
            self._keep_newest(max(int(KEPT_WHEN_FULL * self._capacity) - len(serials), 0))
        self._held = np.concatenate([self._held, serials])
        self._timely = np.concatenate([self._timely, ~np.isin(serials, labelled.untimely)])
        self._extend(self._model.features(self._model.points(x)), classes)
        self._eliminate()
        network = self._model.network
        if self._initial is not None and network is not None:
            (posterior,), steps = self._posteriors.values(), min(self._options.steps, _STEPS_PER_LABEL * len(serials))
            points = posterior.points[:, : self._point_size]
            network = train_further(self._initial, network, points, posterior.y, posterior.ridge, steps)
        self._model = self._summary(replace(self._model, network=network, class_count=class_count))

    def widths(self, x: Matrix) -> Floats:
        drawn, features = draw_learners(self._model.chances, x, self._seed), self._model.features(self._model.points(x))
        widths = np.zeros(len(x))
        for learner in np.unique(drawn).tolist():
            own = drawn == learner
            widths[own] = self._posteriors[learner].variance(features[torch.tensor(own)]).sqrt().numpy(force=True)
        return widths

    def predictor(self, distilled: bool = False) -> SteeredModel | None:
        return on_host(self._converted or (self._model if self._model.class_count else None))

    def held(self) -> Ints:
        return self._held.copy()

    def status(self) -> SamplerStatus:
        counts = zip(self._names, self._eliminations.tolist(), strict=True)
        eliminations = {(name, "observed-regret"): count for name, count in counts if count}
        return SamplerStatus(dict(zip(self._names, self._model.chances.tolist(), strict=True)), eliminations)

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "survivors": np.array(list(self._posteriors)),
            "eliminations": self._eliminations,
            "timely": self._timely,
            "counters": np.array([self._model.class_count, self._labels_with_model]),
            # Each label's gradient was taken at the weights of its time, which are gone.
            "gradients": self._any_posterior.points[:, self._point_size :].float().numpy(force=True),
        }
        converted = self._converted.arrays() if self._converted else {}
        return deepcopy(arrays | network_arrays(self._model.network) | under("converted", converted))

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        if "survivors" not in arrays:
            raise ValueError("it was fitted with the paper's literal constants")
        self._reset(columns)
        self._posteriors = {learner: self._posteriors[learner] for learner in arrays["survivors"].tolist()}
        self._eliminations, self._timely = arrays["eliminations"].astype(np.int64), arrays["timely"].astype(np.bool_)
        self._held, (class_count, self._labels_with_model) = labelled.serials.copy(), arrays["counters"].tolist()
        if len(self._held):
            gradients = torch.tensor(arrays["gradients"], dtype=torch.float32)
            self._extend(torch.cat([self._model.points(labelled.x), gradients], dim=1), labelled.y)
        network = stored_network(arrays, torch.tensor)
        self._model = self._summary(replace(self._model, network=network, class_count=class_count))
        if self._options.serve == "random-round" and (converted := within("converted", arrays)):
            self._converted = SteeredModel.from_arrays(converted)

    def _reset(self, columns: Columns) -> None:
        learners, inputs = len(self._names), len(columns.field) + 1
        self._capacity = columns.narrowed(self._most_labels)
        self._initial = mirrored_network(inputs, self._options.width, self._seed) if self._trained else None
        self._point_size = 2 * inputs if self._trained else inputs
        kernel = FROZEN_KERNEL if self._initial is None else self._initial.tangent_kernel
        feature_size = inputs if self._initial is None else sum(self._initial.tangent_kernel.sizes)
        nothing = torch.zeros(0, feature_size, dtype=torch.float64)
        share = _TRAINED_RIDGE_SHARE if self._trained else 1.0
        self._posteriors = {
            learner: Posterior.fit(kernel, share * matched_ridge(complexity, self._options), nothing, nothing[:, :1])
            for learner, complexity in enumerate(self._complexities)
        }
        self._held = np.zeros(0, dtype=np.int64)
        self._timely = np.zeros(0, dtype=np.bool_)
        blank = SteeredModel(
            scale=len(np.unique(columns.field)) ** -0.5,
            support=nothing[:, :inputs],
            coefficients=nothing.new_zeros(0, learners),
            network=self._initial,
            spreads=np.zeros(learners),
            chances=np.zeros(learners),
            class_count=0,
            seed=self._seed,
        )
        self._model, self._converted, self._labels_with_model = self._summary(blank), None, 0

    @property
    def _any_posterior(self) -> Posterior:
        return next(iter(self._posteriors.values()))

    def _gamma(self, learner: int) -> float:
        gamma = trained_gamma if self._trained else frozen_gamma
        return gamma(self._posteriors[learner].log_det(), self._complexities[learner], self._options)

    def _extend(self, features: Tensor, classes: Ints | Floats) -> None:
        gaps = torch.tensor(classes, dtype=torch.float64)[:, None] - 0.5
        self._posteriors = {learner: each.extended(features, gaps) for learner, each in self._posteriors.items()}

    def _keep_newest(self, count: int) -> None:
        kept = slice(len(self._held) - count, None)
        self._held, self._timely = self._held[kept], self._timely[kept]
        for learner, old in self._posteriors.items():
            self._posteriors[learner] = Posterior.fit(old.kernel, old.ridge, old.points[kept], old.y[kept])

    def _eliminate(self) -> None:
        """Each label judges the learners as they stood before it."""
        if len(self._posteriors) == 1:
            return
        wrong = torch.cat([each.in_turn() * each.y <= 0 for each in self._posteriors.values()], dim=1)
        failed = outplayed(wrong.numpy(force=True)[self._timely].T, self._options.delta)
        for learner in np.array(list(self._posteriors))[failed].tolist():
            del self._posteriors[learner]
            self._eliminations[learner] += 1

    def _summary(self, model: SteeredModel) -> SteeredModel:
        """`model`, brought up to date with the posteriors."""
        gammas, dimensions = np.zeros(len(self._names)), np.ones(len(self._names))
        for learner, posterior in self._posteriors.items():
            gammas[learner] = self._gamma(learner)
            # The paper's d is a guess at this.
            dimensions[learner] = max(gammas[learner] ** 2 * posterior.log_det(), 1)
        alive = np.isin(np.arange(len(gammas)), list(self._posteriors))
        chances = Grid(np.array(self._complexities), dimensions).chances(alive, self._options.noise_exponent)
        model = replace(model, spreads=gammas * math.sqrt(FROZEN_KERNEL.scale) + self._slack, chances=chances)
        if self._trained:
            return model
        coefficients = model.coefficients.new_zeros(len(self._held), len(gammas))
        for learner, posterior in self._posteriors.items():
            coefficients[:, learner] = posterior.coefficients[:, 0]
        return replace(model, support=self._any_posterior.points, coefficients=coefficients)

    def _offer_for_batch_conversion(self, labels: int) -> None:
        """A reservoir of one. Labels stand for rounds, since scorers pass on few of the events."""
        if self._options.serve == "random-round" and self._model.class_count:
            self._labels_with_model += labels
            draw = uniforms(np.array([self._labels_with_model]), f"round {self._seed}")[0]
            if draw < labels / self._labels_with_model:
                self._converted = self._model
