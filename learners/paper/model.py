"""The paper's base learners at one moment, with its literal constants."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.arrays import Array, Place, cast, like, to_numpy
from labelsieve.learners.interface import Arrays, Floats, Ints, Matrix, Scores
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.paper.draws import draw_learners
from labelsieve.learners.paper.rule import FROZEN_KERNEL, RIDGE, Verdicts, action_points, decide
from labelsieve.learners.paper.served_network import doubled, network_arrays, stored_network
from labelsieve.learners.paper.steered_model import SteeredModel

LEAST_LEAD = 1e-4
"""Keeps the action taken the likelier class when it wins on its width alone."""


@dataclass(frozen=True, eq=False)
class PaperModel:
    scale: float
    """Brings an input row to about unit length."""
    posteriors: tuple[Posterior, ...]
    """One for each learner. Learners without labels share one object, which is evaluated once."""
    gammas: Floats
    chances: Floats
    """How likely each learner is to be drawn; 0 once it is eliminated."""
    network: Network | None
    """The trained network of `paper-gd`. Its posterior is over gradients and supplies the widths only."""
    slack: float
    class_count: int
    seed: int

    def points(self, x: Matrix, actions: Ints | int) -> Array:
        """What the kernel or the network takes in."""
        points = action_points(cast(on_sphere(like(self.posteriors[0].points, x) * self.scale), "float32"), actions)
        return points if self.network is None else doubled(points)

    def features(self, points: Array) -> Array:
        """What the posteriors hold. Each row begins with its point."""
        return points if self.network is None else self.network.tangent_features(points)

    def draw(self, keys: NDArray[np.generic]) -> Ints:
        """A learner for each row of `keys`."""
        return draw_learners(self.chances, keys, self.seed)

    def verdicts(self, x: Matrix, drawn: Ints) -> Verdicts:
        """(events,) Each event as judged by its own learner."""
        means, widths = np.zeros((2, 2, len(x)))
        for learner in np.unique(drawn):
            rows = drawn == learner
            means[:, rows], widths[:, rows] = self._estimate(self.posteriors[learner], self._both_actions(x[rows]))
        return decide(means, widths, self.gammas[drawn], self.slack)

    def all_verdicts(self, x: Matrix) -> Verdicts:
        """(learners, events)"""
        points = self._both_actions(x)
        estimates = {posterior: self._estimate(posterior, points) for posterior in set(self.posteriors)}
        means, widths = np.stack([estimates[posterior] for posterior in self.posteriors], axis=2)
        return decide(means, widths, self.gammas[:, None], self.slack)

    def score(self, x: Matrix) -> Scores:
        verdicts = self.verdicts(x, self.draw(x))
        second = 0.5 + (verdicts.actions - 0.5) * verdicts.leads.clip(LEAST_LEAD, 1)
        probabilities = np.column_stack([1 - second, second]) if self.class_count == 2 else np.ones((len(x), 1))
        return Scores(probabilities.astype(np.float32), np.zeros(len(x), dtype=np.float32))

    def _both_actions(self, x: Matrix) -> Array:
        return self.points(np.concatenate([x, x]), np.repeat([0, 1], len(x)))

    def _estimate(self, posterior: Posterior, points: Array) -> Floats:
        """(2, actions, events) Means and widths."""
        means = posterior.mean(points) if self.network is None else self.network(points)
        widths = np.sqrt(to_numpy(posterior.variance(self.features(points))))
        return np.stack([to_numpy(means)[:, 0], widths]).reshape(2, 2, -1)

    def arrays(self) -> Arrays:
        """Cholesky factors are left out: they are far larger than the points that they follow from."""
        arrays: Arrays = {
            "paper": np.array([self.class_count, self.seed]),
            "constants": np.array([self.scale, self.slack]),
            "gammas": self.gammas,
            "chances": self.chances,
            "counts": np.array([len(posterior) for posterior in self.posteriors]),
            "features": np.concatenate([to_numpy(each.points) for each in self.posteriors], dtype=np.float32),
            "rewards": np.concatenate([to_numpy(each.y) for each in self.posteriors], dtype=np.float32),
        }
        return arrays | network_arrays(self.network)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | SteeredModel:
        """The stored model of a `paper-*` strategy, in either form."""
        return SteeredModel.from_arrays(arrays) if "spreads" in arrays else cls.literal_from(arrays)

    @classmethod
    def literal_from(cls, arrays: Arrays, place: Place = np.asarray) -> Self:
        network = stored_network(arrays, place)
        kernel = FROZEN_KERNEL if network is None else network.tangent_kernel
        features, rewards = place(arrays["features"]), place(arrays["rewards"]).reshape(-1, 1)
        prior = Posterior.fit(kernel, RIDGE, features[:0], rewards[:0])
        counts = arrays["counts"].tolist()
        if min(counts) < 0 or not sum(counts) == len(features) == len(rewards):
            raise ValueError("the learners' labels do not add up")
        posteriors = tuple(
            Posterior.fit(kernel, RIDGE, features[start:end], rewards[start:end]) if start < end else prior
            for start, end in pairwise(accumulate(counts, initial=0))
        )
        class_count, seed = arrays["paper"].astype(np.int64).tolist()
        scale, slack = arrays["constants"].tolist()
        gammas, chances = (arrays[name].astype(np.float64) for name in ("gammas", "chances"))
        if not gammas.shape == chances.shape == (len(posteriors),):
            raise ValueError("the learners do not line up")
        if chances.min() < 0 or not np.isclose(chances.sum(), 1) or not 0 <= class_count <= 2:
            raise ValueError("the chances or the number of classes are out of range")
        model = cls(scale, posteriors, gammas, chances, network, slack, class_count, seed)
        columns = features.shape[1] if network is None else network.weights[0].shape[1] // 2
        model.score(np.zeros((1, columns // 2 - 1), dtype=np.float32))  # Arrays that do not fit together fail here.
        return model
