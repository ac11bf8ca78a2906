"""The paper's strategies with their literal constants. `paper-frozen` and `paper-gd` are a pool of one learner."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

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
from labelsieve.learners.paper.draws import uniforms
from labelsieve.learners.paper.elimination import TESTS, AskedRound, AskedRounds, EliminationSums, Grid, Mask
from labelsieve.learners.paper.model import PaperModel
from labelsieve.learners.paper.network import mirrored_network, train_nn
from labelsieve.learners.paper.rule import (
    FROZEN_KERNEL,
    KEPT_WHEN_FULL,
    RIDGE,
    classes_after,
    frozen_gamma,
    threshold,
    trained_gamma,
)
from labelsieve.learners.paper.setting import PaperSetting
from labelsieve.learners.strategies import ModelName

SERIAL, ACTION, LEARNER = range(3)
"""Columns of the table of held labels."""


class LiteralSampler(PaperSetting):
    steered = False
    windowed = False
    _model: PaperModel
    _converted: PaperModel | None
    """The model of a past round, which is served under the online-to-batch conversion."""

    def __init__(self, model: ModelName, options: PaperOptions, capacity: int, seed: int) -> None:
        self._options = options
        self._capacity = capacity
        self._seed = seed
        self._trained = model == "paper-gd"
        if model == "paper-select":
            self._grid = Grid.up_to(options.horizon)
            self._names = [f"S={s:.0f} d={d:.0f}" for s, d in zip(*self._grid, strict=True)]
        else:
            self._grid = Grid(np.array([options.complexity]), np.ones(1))
            self._names = [model]
        self._eliminations = np.zeros((len(TESTS), len(self._names)), dtype=np.int64)
        self._held: Ints = np.zeros((0, 3), dtype=np.int64)
        self._open = AskedRounds()
        self._rounds = 0

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        # A label keeps the action and the learner that asked for it. The tests start again, with everyone alive.
        for serial, action, learner in self._held.tolist():
            self._open[serial] = AskedRound(action, learner, 0.0, np.zeros(len(self._names), dtype=bool))
        earlier, self._held = self._held[:, SERIAL].tolist(), self._held[:0]
        self._reset(columns)
        self.learn(labelled)
        for serial in earlier:
            self._open.pop(serial, None)

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        """In order of arrival. `pending` is left out: narrowing a bound before the label is known would break it."""
        candidates = candidates if limit > 0 else candidates[:0]
        verdicts = self._model.verdicts(candidates, self._drawn(len(candidates)))
        rows = np.flatnonzero(verdicts.asks)[:limit]
        return Ranking(rows, np.abs(verdicts.upper_bounds[rows] - 0.5) / verdicts.widths[rows])

    def sure(self, picks: Matrix, ratios: Floats) -> NDArray[np.bool_]:
        """The paper's rule already picks only what it is unsure of."""
        return np.zeros(len(picks), np.bool_)

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        if not len(candidates):
            return
        drawn, asked = self._drawn(len(candidates)), np.flatnonzero(serials >= 0)
        rivals = np.zeros((len(self._names), len(candidates)), dtype=bool)
        if self._alive.sum() > 1:
            rivals = self._sums.note_rounds(self._grid, self._alive, self._model.all_verdicts(candidates), drawn)
        verdicts = self._model.verdicts(candidates[asked], drawn[asked])
        for row, action, bound in zip(asked, verdicts.actions.tolist(), verdicts.thresholds.tolist(), strict=True):
            self._open[int(serials[row])] = AskedRound(action, int(drawn[row]), bound, rivals[:, row].copy())
        self._open.keep_newest(self._capacity)
        self._rounds += len(candidates)
        self._offer_for_batch_conversion(len(candidates))
        self._eliminate()

    def learn(self, labelled: Labelled) -> None:
        if not len(labelled.serials):
            return
        self._model = replace(self._model, class_count=classes_after(self._model.class_count, labelled))
        new = self._close_requests(labelled)[-self._capacity :]
        x, classes = labelled.x[-self._capacity :], labelled.y[-self._capacity :].astype(np.int64)
        if len(self._held) + len(new) > self._capacity:
            surplus = len(self._held) + len(new) - int(KEPT_WHEN_FULL * self._capacity)
            self._forget(np.arange(len(self._held)) < surplus)
        self._held = np.concatenate([self._held, new])
        for learner in np.unique(new[:, LEARNER]).tolist():
            own = new[:, LEARNER] == learner
            self._teach(learner, x[own], new[own, ACTION], classes[own])
        self._eliminate()

    def widths(self, x: Matrix) -> Floats:
        return self._model.verdicts(x, self._model.draw(x)).widths

    def predictor(self, distilled: bool = False) -> PaperModel | None:
        return on_host(self._converted or (self._model if self._model.class_count else None))

    def held(self) -> Ints:
        return self._held[:, SERIAL].copy()

    def status(self) -> SamplerStatus:
        eliminations = {
            (self._names[learner], TESTS[test]): int(self._eliminations[test, learner])
            for test, learner in np.argwhere(self._eliminations)
        }
        return SamplerStatus(dict(zip(self._names, self._model.chances.tolist(), strict=True)), eliminations)

    def arrays(self) -> Arrays:
        model = self._model.arrays()
        model["features"] = model["features"][:, self._point_size :]
        counters = np.array([self._rounds, self._rounds_with_model])
        books: Arrays = {"held": self._held, "eliminations": self._eliminations, "counters": counters}
        # The converted model's labels may since have been forgotten, so it is kept whole.
        arrays = books | under("converted", self._converted.arrays() if self._converted else {}) | under("model", model)
        return deepcopy(arrays | under("sums", vars(self._sums)) | under("open", self._open.arrays()))

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        self._reset(columns)
        model = within("model", arrays)
        self._held, self._eliminations = arrays["held"].astype(np.int64), arrays["eliminations"].astype(np.int64)
        self._rounds, self._rounds_with_model = arrays["counters"].tolist()
        by_learner = self._held[:, LEARNER].argsort(kind="stable")
        points = self._model.points(labelled.x, self._held[:, ACTION]).numpy(force=True)[by_learner]
        features = np.hstack([points, model["features"]])
        self._model = PaperModel.literal_from(model | {"features": features}, torch.tensor)
        self._sums = EliminationSums(**{name: sums.astype(np.float64) for name, sums in within("sums", arrays).items()})
        self._open = AskedRounds.from_arrays(within("open", arrays))
        if self._options.serve == "random-round" and (converted := within("converted", arrays)):
            self._converted = PaperModel.literal_from(converted)

    def _reset(self, columns: Columns) -> None:
        learners, inputs = len(self._names), 2 * (len(columns.field) + 1)
        self._initial = mirrored_network(inputs, self._options.width, self._seed) if self._trained else None
        self._point_size = 2 * inputs if self._trained else inputs
        kernel = FROZEN_KERNEL if self._initial is None else self._initial.tangent_kernel
        feature_size = inputs if self._initial is None else sum(self._initial.tangent_kernel.sizes)
        self._prior = Posterior.fit(
            kernel, RIDGE, torch.zeros(0, feature_size, dtype=torch.float32), torch.zeros(0, 1, dtype=torch.float32)
        )
        self._model = PaperModel(
            scale=len(np.unique(columns.field)) ** -0.5,
            posteriors=(self._prior,) * learners,
            gammas=np.array([self._gamma(learner, 0.0) for learner in range(learners)]),
            chances=self._grid.chances(np.ones(learners, dtype=bool), self._options.noise_exponent),
            network=self._initial,
            slack=self._options.horizon**-0.5 if self._trained else 0.0,
            class_count=0,
            seed=self._seed,
        )
        self._sums = EliminationSums.none(learners)
        self._converted = None
        self._rounds_with_model = 0

    @property
    def _alive(self) -> Mask:
        return self._model.chances > 0

    def _gamma(self, learner: int, log_det: float) -> float:
        gamma = trained_gamma if self._trained else frozen_gamma
        return gamma(log_det, self._grid.complexities[learner], self._options)

    def _drawn(self, events: int) -> Ints:
        """The learners of the next rounds."""
        return self._model.draw(self._rounds + np.arange(events))

    def _close_requests(self, labelled: Labelled) -> Ints:
        """Rows for the table of held labels. One that nobody asked for gets a random action and a drawn learner."""
        serials, alive = labelled.serials, self._alive
        actions = (uniforms(serials, f"action {self._seed}") < 0.5).astype(np.int64)
        learners = self._model.draw(-1 - serials)
        for row, serial in enumerate(serials.tolist()):
            if (request := self._open.pop(serial, None)) is None:
                continue
            actions[row] = request.action
            if alive[request.learner]:
                learners[row] = request.learner
                mistaken = request.action != labelled.y[row]
                self._sums.note_answer(request.learner, request.rivals, request.threshold, mistaken)
        return np.column_stack([serials, actions, learners])

    def _teach(self, learner: int, x: Matrix, actions: Ints, classes: Ints) -> None:
        model = self._model
        rewards = torch.tensor(actions == classes)[:, None]
        posterior = model.posteriors[learner].extended(model.features(model.points(x, actions)), rewards)
        # The factor's diagonal holds each label's width given those before it, as if they had come one at a time.
        widths = (posterior.factor.diagonal()[-len(x) :].square() - RIDGE).clamp(min=0).sqrt().numpy(force=True)
        self._sums.note_learned(learner, threshold(widths, model.gammas[learner], model.slack))
        self._set_posterior(learner, posterior)
        if self._initial is not None:
            points = posterior.points[:, : self._point_size]
            network = train_nn(self._initial, points, posterior.y, self._options.steps)
            self._model = replace(self._model, network=network)

    def _set_posterior(self, learner: int, posterior: Posterior) -> None:
        posteriors, gammas = list(self._model.posteriors), self._model.gammas.copy()
        posteriors[learner], gammas[learner] = posterior, self._gamma(learner, posterior.log_det())
        self._model = replace(self._model, posteriors=tuple(posteriors), gammas=gammas)

    def _forget(self, dropped: Mask) -> None:
        """`dropped` marks rows of the table of held labels."""
        for learner in np.unique(self._held[dropped, LEARNER]).tolist():
            old, kept = self._model.posteriors[learner], ~dropped[self._held[:, LEARNER] == learner]
            refitted = (
                self._prior.extended(old.points[kept.tolist()], old.y[kept.tolist()]) if kept.any() else self._prior
            )
            self._set_posterior(learner, refitted)
        self._held = self._held[~dropped]

    def _eliminate(self) -> None:
        alive = self._alive
        if alive.sum() == 1:
            return
        failures = self._sums.failures(self._grid, self._options) & alive
        if failures.any(axis=0).sum() == alive.sum():
            failures[:, np.flatnonzero(alive)[-1]] = False  # The most cautious learner stays, so that there is one.
        dropped = np.flatnonzero(failures.any(axis=0))
        if len(dropped):
            self._eliminations[failures.argmax(axis=0)[dropped], dropped] += 1
            alive[dropped] = False
            self._forget(np.isin(self._held[:, LEARNER], dropped))
            self._model = replace(self._model, chances=self._grid.chances(alive, self._options.noise_exponent))

    def _offer_for_batch_conversion(self, rounds: int) -> None:
        """A reservoir of one: each round that had a model is equally likely to be the one kept."""
        if self._options.serve == "random-round" and self._model.class_count:
            self._rounds_with_model += rounds
            if uniforms(np.array([self._rounds]), f"round {self._seed}")[0] < rounds / self._rounds_with_model:
                self._converted = self._model
