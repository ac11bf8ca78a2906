"""Extremely randomised trees, each grown until its leaves are pure or too many."""

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Matrix
from labelsieve.learners.trees.ensemble import MOST_LEAVES, Trees
from labelsieve.learners.trees.nursery import Nursery, sums_by_leaf

_TREES = 32


def forest(x: Matrix, y: Floats, usable: NDArray[np.bool_], random: np.random.Generator) -> Trees:
    """`y` is (n, outputs)."""
    nursery, rows, weights = Nursery(x, y, usable, random), np.arange(len(y)), np.ones(len(y))
    for _ in range(_TREES):
        places, grown = nursery.grow(rows, y, weights, "random", max_leaf_nodes=MOST_LEAVES, max_features=0.4)
        nursery.set_leaves(sums_by_leaf(y, places, grown) / np.bincount(places)[:, None] / _TREES)
    return nursery.trees(np.zeros(y.shape[1]))
