"""How far an event lies from the stream's usual events. It guides the search for classes that have no label yet.

A rare class has few events in any sample, so its events have no close neighbours there. Plain distances, and a
posterior's widths, are largest among extreme events of common classes; angles in a few leading directions are not.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, Ints, under, within
from labelsieve.learners.kernels.ntk import chords, on_sphere
from labelsieve.learners.transforms.steps import Chain, Project, chain_arrays, in_blocks, load_chain, run
from labelsieve.learners.transforms.views import reduction, typical_length

_DIRECTIONS = 56
_NEIGHBOURS, _MOST_COMPARED = 5, 500
_SHRINKING, _LEAST_SHARE, _MOST_SHARE = 1.5, 0.06, 0.25
"""A direction shrinks by this power of its share in the differences between neighbours, and at most 12 times."""
_LENGTH_PER_DIRECTION = 0.35
"""Against the 1 that `on_sphere` appends. The more directions matter, the less an event's own length counts."""
_MOST_REFERENCES = 1500
_GROUPS = 5
SAME = 0.005
"""A shorter chord is rounding error."""
_LONGEST = 2**0.5


class Isolation(NamedTuple):
    view: Chain
    references: Tensor
    """Unlabelled events as points, in `_GROUPS` equal groups."""

    @classmethod
    def fit(cls, view: Chain, sample: Tensor) -> Self:
        """`view` leaves the sample centred."""
        rows = run(view, sample)
        view, rows = view + (reduced := reduction(rows)), run(reduced, rows)
        matrix = torch.linalg.eigh(rows.T.double() @ rows.double()).eigenvectors[:, -_DIRECTIONS:].float()
        matrix = matrix @ neighbour_metric(rows @ matrix)
        spreads = torch.linalg.svdvals((rows @ matrix).double()).square()
        length = max(_LENGTH_PER_DIRECTION * float(spreads.sum() ** 2 / (spreads.square().sum() + 1e-30)), 1.0)
        project = Project(matrix * (length / typical_length(rows @ matrix)))
        count = min(len(rows), _MOST_REFERENCES) // _GROUPS * _GROUPS
        return cls((*view, project), on_sphere(project(rows[len(rows) - count :])))

    def embed(self, x: Tensor) -> Tensor:
        return on_sphere(run(self.view, x))

    def __call__(self, points: Tensor) -> Tensor:
        """(n,)"""
        blocks = in_blocks(points, len(self.references))
        return torch.cat([isolation_of(chords(block, self.references)) for block in blocks])

    def pick(self, candidates: Tensor, asked: Tensor, crowded: list[bool]) -> Ints:
        """A candidate for each entry of `crowded`: where it is true, one in a crowd that has not been asked about.

        Otherwise the largest isolation times distance from what was asked about, so that one odd cluster of a common
        class does not take every label.
        """
        points = self.embed(candidates)
        isolation = self(points) if len(self.references) else points.new_full((len(points),), _LONGEST)
        unasked = shortest_chords(points, self.embed(asked))
        rows: list[int] = []
        for in_crowd in crowded[: len(points)]:
            merit = unasked / (isolation + 0.5 * isolation.mean() + SAME) if in_crowd else isolation * unasked
            merit[rows] = -1.0
            rows.append(int(merit.argmax()))
            unasked = unasked.minimum(shortest_chords(points, points[rows[-1], None]))
        return np.array(rows, dtype=np.int64)

    def arrays(self) -> Arrays:
        return {"references": self.references.numpy(force=True)} | under("view", chain_arrays(self.view))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(load_chain(within("view", arrays)), torch.tensor(arrays["references"]).float())


def shortest_chords(points: Tensor, others: Tensor) -> Tensor:
    """(n,) From each point to the nearest of the others, of which there may be none."""
    return torch.nn.functional.pad(chords(points, others), (0, 1), value=_LONGEST).amin(dim=1)


def isolation_of(to_references: Tensor) -> Tensor:
    """(n,) From chords, the mean over the groups of the shortest: like a few nearest neighbours, without sorting."""
    count, references = to_references.shape
    if not references:
        return to_references.new_zeros(count)
    nearest = to_references.view(count, _GROUPS, references // _GROUPS).amin(dim=2)
    # The event may be a reference itself.
    return nearest.sum(dim=1) / (nearest > SAME).sum(dim=1).clamp(min=1)


def neighbour_metric(rows: Tensor) -> Tensor:
    """(d, d) Shrinks the directions in which neighbours differ. They are mostly of one class, so no label is needed."""
    compared = rows[:: len(rows) // _MOST_COMPARED + 1]
    nearest = torch.cdist(compared, rows).topk(min(_NEIGHBOURS + 1, len(rows)), largest=False).indices
    differences = (rows[nearest] - compared[:, None]).flatten(0, 1).double()
    variances, directions = torch.linalg.eigh(differences.T @ differences)
    shares = (variances / (variances.sum() + 1e-9)).clamp(0.0, _MOST_SHARE)
    matrix: Tensor = directions * (1 + shares / _LEAST_SHARE) ** -_SHRINKING
    return matrix.float()
