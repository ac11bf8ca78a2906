"""Extremely randomised trees, each grown until its leaves are pure or too many."""

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Matrix
from labelsieve.learners.trees.ensemble import MOST_LEAVES, Trees
from labelsieve.learners.trees.nursery import Nursery, sums_by_leaf

_TREES = 32


def forest(x: Matrix, y: Floats, weights: Floats, usable: NDArray[np.bool_], random: np.random.Generator) -> Trees:
    """`y` is (n, outputs). `weights` say how much each row counts."""
    nursery, rows, weights = Nursery(x, y, usable, random), np.arange(len(y)), weights.astype(np.float64)
    for _ in range(_TREES):
        places, grown = nursery.grow(rows, y, weights, "random", max_leaf_nodes=MOST_LEAVES, max_features=0.4)
        sums = sums_by_leaf(y * weights[:, None], places, grown)
        nursery.set_leaves(sums / np.bincount(places, weights)[:, None] / _TREES)
    return nursery.trees(np.zeros(y.shape[1]))
