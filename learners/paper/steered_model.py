"""What scorers run for the steered strategies. It holds no posterior, so a prediction costs one row of the kernel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from labelsieve.learners.arrays import Array, Place, cast, like, to_numpy
from labelsieve.learners.interface import Arrays, Floats, Matrix, Scores
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.networks.relu import Network
from labelsieve.learners.paper.draws import draw_learners
from labelsieve.learners.paper.rule import FROZEN_KERNEL
from labelsieve.learners.paper.served_network import doubled, network_arrays, stored_network

GAP_FLOOR = 0.015
"""Added to |estimate - 1/2|: among events that are all nearly on the boundary, the widest is the best."""


def least_factor(gaps: Floats, spreads: Floats) -> Floats:
    """The smallest factor c at which the rule asks. `gaps` are estimate - 1/2, and `spreads` gamma w + slack.

    The better action has U = 1/2 + |gap| + c spread and B = 2 c spread, so |U - 1/2| <= B when |gap| <= c spread.
    """
    factors: Floats = (np.abs(gaps) + GAP_FLOOR) / np.maximum(spreads, 1e-9)
    return factors


@dataclass(frozen=True, eq=False)
class SteeredModel:
    scale: float
    """Brings an input row to about unit length."""
    support: Array
    """(labels, columns + 1) The labelled points. There are none beside a network."""
    coefficients: Array
    """(labels, learners)"""
    network: Network | None
    spreads: Floats
    """Each learner's gamma w + slack far from any label."""
    chances: Floats
    """How likely each learner is to be drawn; 0 once it is eliminated."""
    class_count: int
    seed: int

    def points(self, x: Matrix) -> Array:
        """What the kernel or the network takes in."""
        points = cast(on_sphere(like(self.support, x, "float64") * self.scale), "float32")
        return points if self.network is None else doubled(points)

    def features(self, points: Array) -> Array:
        """What the posteriors hold. Each row begins with its point."""
        return points if self.network is None else self.network.tangent_features(points)

    def gaps(self, points: Array) -> Floats:
        """(events, learners) The estimates of P(second class | x) - 1/2."""
        if self.network is None:
            return to_numpy(FROZEN_KERNEL(cast(points, "float64"), self.support) @ self.coefficients)
        return to_numpy(self.network(points)).astype(np.float64)

    def score(self, x: Matrix) -> Scores:
        gaps, alive = self.gaps(self.points(x)), self.chances > 0
        drawn = draw_learners(self.chances, x, self.seed) if len(alive) > 1 else 0
        second = (0.5 + gaps[np.arange(len(x)), drawn]).clip(0, 1)
        probabilities = np.column_stack([1 - second, second]) if self.class_count == 2 else np.ones((len(x), 1))
        bounds = least_factor(gaps[:, alive], self.spreads[alive]).min(axis=1)
        return Scores(probabilities.astype(np.float32), bounds.astype(np.float32))

    def arrays(self) -> Arrays:
        arrays: Arrays = {
            "paper": np.array([self.class_count, self.seed]),
            "scale": np.array([self.scale]),
            "support": to_numpy(self.support).astype(np.float32),
            "coefficients": to_numpy(self.coefficients),
            "spreads": self.spreads,
            "chances": self.chances,
        }
        return arrays | network_arrays(self.network)

    @classmethod
    def from_arrays(cls, arrays: Arrays, place: Place = np.asarray) -> Self:
        network = stored_network(arrays, place)
        support, coefficients = (place(arrays[name].astype(np.float64)) for name in ("support", "coefficients"))
        spreads, chances = (arrays[name].astype(np.float64) for name in ("spreads", "chances"))
        (class_count, seed), (scale,) = arrays["paper"].astype(np.int64).tolist(), arrays["scale"].tolist()
        if not spreads.shape == chances.shape == coefficients.shape[1:]:
            raise ValueError("the learners do not line up")
        if chances.min() < 0 or not np.isclose(chances.sum(), 1) or not 0 <= class_count <= 2:
            raise ValueError("the chances or the number of classes are out of range")
        model = cls(scale, support, coefficients, network, spreads, chances, class_count, seed)
        model.score(np.zeros((1, support.shape[1] - 1), dtype=np.float32))  # Arrays that do not fit together fail here.
        return model
