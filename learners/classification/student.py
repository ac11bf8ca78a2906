"""A small model distilled from a blend. It answers for the events far from every boundary, at a tenth of the cost."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from labelsieve.learners.arrays import Array, by_rows, library_of, to_numpy
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.kernels.ntk import on_sphere
from labelsieve.learners.margins import top_two_margin
from labelsieve.learners.transforms.fusion import fused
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
        judged = [self._judge(block) for block in in_blocks(x, max(len(self.landmarks), x.shape[1]))]
        scores, sure = judged[0] if len(judged) == 1 else map(library_of(x).concatenate, zip(*judged, strict=True))
        unsure = len(x) - int(library_of(x).count_nonzero(sure))
        if unsure == len(x):
            return teacher(x)
        if unsure:
            scores[~sure] = teacher(x[~sure])
        return scores

    def _judge(self, x: Array) -> tuple[Array, Array]:
        view, on_distances, on_points = self._arranged
        points = on_sphere(run(view, x))
        distances = smooth_distances(points, self.landmarks)
        scores = (on_distances @ distances + on_points @ points.T).T
        familiar = library_of(x).amin(distances, axis=0) <= self.reach
        return scores, familiar & (top_two_margin(scores) > self.sure_margin)

    @cached_property
    def _arranged(self) -> tuple[Chain, Array, Array]:
        count = len(self.landmarks)
        return fused(self.view), by_rows(self.coefficients[:, :count]), by_rows(self.coefficients[:, count:])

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
    """(landmarks, points) Between unit rows, rounded off near 0."""
    squares = landmarks @ -points.T
    squares += 1 + _SMOOTHING
    return library_of(points).sqrt(squares, out=squares)
