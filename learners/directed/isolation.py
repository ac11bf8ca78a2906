"""How far an event lies from the stream's usual events. It guides the search for classes that have no label yet.

A rare class has few events in any sample, so its events have no close neighbours there. Plain distances, and a
posterior's widths, are largest among extreme events of common classes; angles in a few leading directions are not.
"""

from typing import NamedTuple, Self

import numpy as np

from labelsieve.learners.arrays import Array, library_of, like, to_numpy
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.kernels.ntk import chords, on_sphere
from labelsieve.learners.transforms.steps import Chain, chain_arrays, in_blocks, load_chain, run

GROUPS = 5
SAME = 0.005
"""A shorter chord is rounding error."""


class Isolation(NamedTuple):
    view: Chain
    references: Array
    """Unlabelled events as points, in `GROUPS` equal groups."""

    def embed(self, x: Array) -> Array:
        return on_sphere(run(self.view, x))

    def __call__(self, points: Array) -> Array:
        """(n,)"""
        blocks = in_blocks(points, len(self.references))
        return library_of(points).concatenate([isolation_of(chords(block, self.references)) for block in blocks])

    def arrays(self) -> Arrays:
        return {"references": to_numpy(self.references)} | under("view", chain_arrays(self.view))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(load_chain(within("view", arrays)), arrays["references"].astype(np.float32))


def isolation_of(to_references: Array) -> Array:
    """(n,) From chords, the mean over the groups of the shortest: like a few nearest neighbours, without sorting."""
    library, (count, references) = library_of(to_references), to_references.shape
    if not references:
        return library.zeros(count, dtype=to_references.dtype)
    nearest = library.amin(to_references.reshape(count, GROUPS, references // GROUPS), axis=2)
    # The event may be a reference itself.
    return nearest.sum(axis=1) / like(nearest, (nearest > SAME).sum(axis=1)).clip(min=1)
