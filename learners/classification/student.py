"""A small model distilled from a blend. It answers for the events far from every boundary, at a tenth of the cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from labelsieve.learners.arrays import Array, library_of, to_numpy
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.margins import top_two_margin
from labelsieve.learners.transforms.steps import Chain, chain_arrays, in_blocks, load_chain, run

_SMOOTHING = 0.02

Teacher = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Student:
    """Linear in a view of the event and in its distances to some landmarks."""

    view: Chain
    landmarks: Array
    coefficients: Array
    """(classes, landmarks + their columns)"""
    sure_margin: float
    reach: float
    """An event further than this from every landmark is unlike those that it was taught on."""

    def scores(self, x: Array, teacher: Teacher) -> Array:
        """Its own where it is sure, and the teacher's elsewhere."""
        parts = [self._judge(block) for block in in_blocks(on_sphere(run(self.view, x)), len(self.landmarks))]
        scores, nearest = map(library_of(x).concatenate, zip(*parts, strict=True))
        unsure = (top_two_margin(scores) <= self.sure_margin) | (nearest > self.reach)
        if unsure.any():
            scores[unsure] = teacher(x[unsure])
        return scores

    def _judge(self, points: Array) -> tuple[Array, Array]:
        distances, count = smooth_distances(points, self.landmarks), len(self.landmarks)
        scores = self.coefficients[:, :count] @ distances.T + self.coefficients[:, count:] @ points.T
        return scores.T, library_of(points).amin(distances, axis=1)

    def arrays(self) -> Arrays:
        return under("view", chain_arrays(self.view)) | {
            "landmarks": to_numpy(self.landmarks),
            "coefficients": to_numpy(self.coefficients),
            "limits": np.array([self.sure_margin, self.reach]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        landmarks, coefficients = arrays["landmarks"], arrays["coefficients"]
        return cls(load_chain(within("view", arrays)), landmarks, coefficients, *arrays["limits"].tolist())


def smooth_distances(points: Array, landmarks: Array) -> Array:
    """Between unit rows, rounded off near 0."""
    squares = -points @ landmarks.T
    squares += 1 + _SMOOTHING
    return library_of(points).sqrt(squares, out=squares)
