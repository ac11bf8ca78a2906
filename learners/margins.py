"""How far the leading class is ahead, and what scorers make of that."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.arrays import Array, library_of, like, to_numpy

AnyFloats = NDArray[np.floating]

SURE_MARGIN = 0.4
_MARGIN_FLOOR = 0.03
"""Added to every margin: among events that are all nearly on the boundary, the widest is the best."""
MOST_INFLUENCE = 2.0


def top_two_margin(scores: Array) -> Array:
    """(n,) The lead of the best class over the next. It is 1 with fewer than two, so that widths alone decide."""
    if scores.shape[1] < 2:
        return like(scores, np.ones(len(scores)))
    if scores.shape[1] == 2:
        return abs(scores[:, 0] - scores[:, 1])
    # numpy sorts short rows with vector instructions, faster than either library finds their largest twice.
    rising = to_numpy(scores).copy()
    rising.sort()
    return like(scores, rising[:, -1] - rising[:, -2])


def lead_of(classes: Array, scores: Array) -> Array:
    """(n,) Each row's score for its class, less the best of the others."""
    library = library_of(scores)
    rows, others = library.arange(len(scores)), scores * 1
    others[rows, classes] = -np.inf
    return scores[rows, classes] - library.amax(others, axis=1)


def spot_checks(scores: AnyFloats, classes: Sequence[int], count: int, surest: bool) -> list[int]:
    """Up to `count` rows that the model surely puts in these classes, which take turns.

    Typical ones also teach something. The `surest` are seldom wrong by chance, and so settle a dispute sooner.
    """
    if not classes or not len(scores):
        return []
    predicted, by_class = scores.argmax(axis=1), []
    if set(classes).isdisjoint(predicted.tolist()):
        return []
    margins = top_two_margin(scores)
    sure, keys = margins >= SURE_MARGIN, -margins if surest else abs(margins - 1)
    for checked in classes:
        (rows,) = ((predicted == checked) & sure).nonzero()
        by_class.append(rows[keys[rows].argsort(stable=True)[:count]].tolist())
    return [row for turn in zip_longest(*by_class) for row in turn if row is not None][:count]


def weighed_margin(margins: Array, influences: Array | float) -> Array:
    return (margins + _MARGIN_FLOOR) / influences


def least_ratio(margins: Array) -> Array:
    """The ratio at the greatest width and influence."""
    return weighed_margin(margins, MOST_INFLUENCE)


def class_margins(scores: AnyFloats) -> AnyFloats:
    """(n, classes) Each class's lead over the best other one. It is 0 with one class."""
    if scores.shape[1] < 2:
        return np.zeros_like(scores)
    second, best = np.hsplit(np.partition(scores, -2, axis=1)[:, -2:], 2)
    margins: AnyFloats = scores - np.where(scores < best, best, second)
    return margins
