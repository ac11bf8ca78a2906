"""Keeps requests away from the labels and from each other.

The candidates most like a rare class's labels are seldom wrong, but they show only the kind of that class that was
found first. A few labels of other kinds raise its recall more than many of that one.
"""

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.directed.isolation import SAME
from labelsieve.learners.directed.search import shortest_chords
from labelsieve.learners.interface import Ranking

_GAIN = 0.8
"""A rank is divided by e to this power for each standard deviation of distance."""
_NEAREST, _FURTHEST = -10.0, 1.0
"""In standard deviations. Beyond the furthest nothing is gained, or stray events would take every label."""


def spaced(points: Tensor, ranks: Tensor, asked: Tensor, sample: Tensor, limit: int) -> Ranking:
    """Pick by smallest rank, made smaller with the distance to what was asked. Each pick counts as asked.

    Distances are measured against the sample's own, which fall as labels come and vary less in many dimensions.
    """
    usual = shortest_chords(sample if len(sample) else points, asked).double()
    mean, deviation = usual.mean(), usual.std(correction=0) + SAME
    unasked, rows, ratios = shortest_chords(points, asked), list[int](), []
    for _ in range(limit):
        ratio = ranks * torch.exp(-_GAIN * ((unasked.double() - mean) / deviation).clamp(_NEAREST, _FURTHEST))
        ratio[rows] = torch.inf
        rows.append(int(ratio.argmin()))
        ratios.append(float(ratio[rows[-1]]))
        unasked = unasked.minimum(shortest_chords(points, points[rows[-1], None]))
    return Ranking(np.array(rows, dtype=np.int64), np.array(ratios, dtype=np.float64))
