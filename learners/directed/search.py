"""Fits the measure of isolation to the sample, and picks by it in the search for classes that have no label yet."""

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.directed.isolation import GROUPS, SAME, Isolation
from labelsieve.learners.interface import Ints
from labelsieve.learners.kernels.ntk import chords, on_sphere
from labelsieve.learners.transforms.steps import Chain, Project, run
from labelsieve.learners.transforms.views import reduction, typical_length

_DIRECTIONS = 56
_NEIGHBOURS, _MOST_COMPARED = 5, 500
_SHRINKING, _LEAST_SHARE, _MOST_SHARE = 1.5, 0.06, 0.25
"""A direction shrinks by this power of its share in the differences between neighbours, and at most 12 times."""
_LENGTH_PER_DIRECTION = 0.35
"""Against the 1 that `on_sphere` appends. The more directions matter, the less an event's own length counts."""
_MOST_REFERENCES = 1500
_LONGEST = 2**0.5


def fit_isolation(view: Chain, sample: Tensor) -> Isolation:
    """`view` leaves the sample centred."""
    rows = run(view, sample)
    view, rows = view + (reduced := reduction(rows)), run(reduced, rows)
    matrix = torch.linalg.eigh(rows.T.double() @ rows.double()).eigenvectors[:, -_DIRECTIONS:].float()
    matrix = matrix @ neighbour_metric(rows @ matrix)
    spreads = torch.linalg.svdvals((rows @ matrix).double()).square()
    length = max(_LENGTH_PER_DIRECTION * float(spreads.sum() ** 2 / (spreads.square().sum() + 1e-30)), 1.0)
    project = Project(matrix * (length / typical_length(rows @ matrix)))
    count = min(len(rows), _MOST_REFERENCES) // GROUPS * GROUPS
    return Isolation((*view, project), on_sphere(project(rows[len(rows) - count :])))


def pick_isolated(measure: Isolation, candidates: Tensor, asked: Tensor, crowded: list[bool]) -> Ints:
    """A candidate for each entry of `crowded`: where it is true, one in a crowd that has not been asked about.

    Otherwise the largest isolation times distance from what was asked about, so that one odd cluster of a common
    class does not take every label.
    """
    points = measure.embed(candidates)
    isolation = measure(points) if len(measure.references) else points.new_full((len(points),), _LONGEST)
    unasked = shortest_chords(points, measure.embed(asked))
    rows: list[int] = []
    for in_crowd in crowded[: len(points)]:
        merit = unasked / (isolation + 0.5 * isolation.mean() + SAME) if in_crowd else isolation * unasked
        merit[rows] = -1.0
        rows.append(int(merit.argmax()))
        unasked = unasked.minimum(shortest_chords(points, points[rows[-1], None]))
    return np.array(rows, dtype=np.int64)


def shortest_chords(points: Tensor, others: Tensor) -> Tensor:
    """(n,) From each point to the nearest of the others, of which there may be none."""
    return torch.nn.functional.pad(chords(points, others), (0, 1), value=_LONGEST).amin(dim=1)


def neighbour_metric(rows: Tensor) -> Tensor:
    """(d, d) Shrinks the directions in which neighbours differ. They are mostly of one class, so no label is needed."""
    compared = rows[:: len(rows) // _MOST_COMPARED + 1]
    nearest = torch.cdist(compared, rows).topk(min(_NEIGHBOURS + 1, len(rows)), largest=False).indices
    differences = (rows[nearest] - compared[:, None]).flatten(0, 1).double()
    variances, directions = torch.linalg.eigh(differences.T @ differences)
    shares = (variances / (variances.sum() + 1e-9)).clamp(0.0, _MOST_SHARE)
    matrix: Tensor = directions * (1 + shares / _LEAST_SHARE) ** -_SHRINKING
    return matrix.float()
