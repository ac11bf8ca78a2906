"""Scores for rare classes that also learn from the unlabelled sample.

The pool learns from labels alone, so far from them its scores are noise, and balanced thresholds lie in that noise.
But hardly any sampled event belongs to a rare class. So a ridge regression per rare class takes the sample as so
many weak labels against it, and one real label is enough to show what sets the class apart.
"""

from typing import NamedTuple, Self

import numpy as np

from labelsieve.learners.arrays import Array, library_of, to_numpy
from labelsieve.learners.directed.isolation import Isolation, isolation_of
from labelsieve.learners.interface import Arrays
from labelsieve.learners.kernels.ntk import chords, quick_ntk
from labelsieve.learners.transforms.steps import in_blocks


class MixedScores(NamedTuple):
    """The scores by which to predict, and by which to ask. Each is (n, classes)."""

    to_predict: Array
    to_ask: Array


class Resemblance(NamedTuple):
    """It gives each rare class a lead over the common ones, from -1 to about 1, to mix with the pool's."""

    labelled: Array
    """As points."""
    weights: Array
    """(references + labelled + 2, 2 classes) On the kernel's values, the isolation and 1; for both of `MixedScores`."""
    say: Array
    """(classes,) Its share of the mix, which is 0 for a common class."""

    def __call__(self, isolation: Isolation, x: Array, scores: Array) -> tuple[MixedScores, Array]:
        """From the pool's scores for these events. With their isolation, which comes at no further cost."""
        joined = library_of(x).concatenate
        stored, sums, isolations = joined([isolation.references, self.labelled]), [], []
        for block in in_blocks(isolation.embed(x), len(stored)):
            to_stored = chords(block, stored)
            sums.append(quick_ntk(to_stored) @ self.weights[:-2])
            isolations.append(isolation_of(to_stored[:, : len(isolation.references)]))
        return self.mixed(joined(sums), joined(isolations), scores), joined(isolations)

    def mixed(self, sums: Array, isolation: Array, scores: Array) -> MixedScores:
        leads = sums + isolation[:, None] * self.weights[-2] + self.weights[-1]
        library, count = library_of(scores), len(self.say)
        common = library.amax(library.where(self.say > 0, -np.inf, scores), axis=1, keepdims=True)
        halves = leads[:, :count], leads[:, count:]
        return MixedScores(*(scores + self.say * (common + each - scores) for each in halves))

    def arrays(self) -> Arrays:
        return {name: to_numpy(array) for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(arrays[name].astype(np.float32) for name in cls._fields))
