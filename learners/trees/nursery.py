"""Grows scikit-learn's trees on the ranks of the inputs, and writes them down as `Trees`."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Ints, Matrix
from labelsieve.learners.trees.ensemble import Trees

_LEVELS = 255
_MOST_COLUMNS = 128
_MOST_TARGETS = 4
"""Tests are chosen for this many random mixtures of the outputs, where there are more."""


class Nursery:
    def __init__(self, x: Matrix, y: Floats, usable: NDArray[np.bool_], random: np.random.Generator) -> None:
        """Of many usable columns, it takes those most correlated with `y`."""
        self._random, self._state = random, np.random.RandomState(random.integers(2**32))
        self._columns = np.flatnonzero(usable)
        if len(self._columns) > _MOST_COLUMNS:
            relevance = np.square(x.T @ (y - y.mean(axis=0)).astype(np.float32)).sum(axis=1) / (x.var(axis=0) + 1e-9)
            self._columns = self._columns[np.argsort(-relevance[self._columns], kind="stable")[:_MOST_COLUMNS]]
        self._edges = np.full((len(self._columns), _LEVELS), np.inf, np.float32)
        self._ranks = np.empty((len(x), len(self._columns)), np.float32)
        for index, column in enumerate(self._columns):
            edges = _edges(x[:, column])
            self._edges[index, : len(edges)], self._ranks[:, index] = edges, edges.searchsorted(x[:, column])
        self._tests, self._leaves = list[Floats](), list[Floats]()

    @property
    def width(self) -> int:
        return len(self._columns)

    def grow(
        self, rows: Ints, y: Floats, weights: Floats, splitter: Literal["best", "random"], **limits: Any
    ) -> tuple[Ints, int]:
        """Fit a tree to `y` on these rows. Returns the leaf of every row, and how many leaves there are."""
        # Importing scikit-learn takes half a second, and scorers do without it.
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        if y.shape[1] > _MOST_TARGETS:
            y = y @ self._random.normal(0, y.shape[1] ** -0.5, (y.shape[1], _MOST_TARGETS))
        with config_context(skip_parameter_validation=True, assume_finite=True):
            tree = DecisionTreeRegressor(splitter=splitter, random_state=self._state, **limits)
            nodes = tree.fit(self._ranks[rows], y, weights, check_input=False).tree_
        first, count = _leaves_under(nodes.children_left.tolist(), nodes.children_right.tolist())
        inner = np.flatnonzero(nodes.children_left >= 0)
        columns, left = nodes.feature[inner], count[nodes.children_left[inner]]
        thresholds = self._edges[columns, nodes.threshold[inner].astype(np.int64)]
        number = np.full(len(inner), len(self._tests))
        self._tests.append(np.column_stack([number, self._columns[columns], thresholds, first[inner], left]))
        return first[nodes.apply(self._ranks)], int(count[0])

    def keep(self, earlier: Trees, tree: int) -> int:
        """Take over the tests of this tree, in the same place. Returns how many leaves it has."""
        tests = earlier.tests
        self._tests.append(tests[tests[:, 0] == tree].astype(np.float64))
        return len(self._tests[-1]) + 1

    def set_leaves(self, values: Floats) -> None:
        """(leaves, outputs) Those of the tree that came last."""
        self._leaves.append(values)

    def trees(self, constant: Floats) -> Trees:
        """The sum of all that were grown, and of this constant."""
        leaves = np.zeros((len(self._leaves), max(map(len, self._leaves)), len(constant)), np.float32)
        for row, values in zip(leaves, self._leaves, strict=True):
            row[: len(values)] = values
        leaves[0] += constant
        return Trees(np.concatenate(self._tests, dtype=np.float32), leaves)


def sums_by_leaf(values: Floats, leaves: Ints, count: int) -> Floats:
    """From (n, outputs) to (count, outputs)."""
    return np.stack([np.bincount(leaves, column, count) for column in values.T], axis=1)


def _edges(values: Matrix) -> Matrix:
    """Halfway between the distinct values, or between quantiles if those are many."""
    levels = np.unique(values)
    if len(levels) > _LEVELS:
        levels = np.unique(np.sort(values)[np.linspace(0, len(values) - 1, _LEVELS).astype(np.int64)])
    return (levels[:-1] + np.diff(levels) / 2).astype(np.float32)


def _leaves_under(left: list[int], right: list[int]) -> tuple[Ints, Ints]:
    """For each node, the first of its leaves and their number. A node comes before its children."""
    first, count = [0] * len(left), [1] * len(left)
    inner = [node for node, child in enumerate(left) if child >= 0]
    for node in reversed(inner):
        count[node] = count[left[node]] + count[right[node]]
    for node in inner:
        first[left[node]], first[right[node]] = first[node], first[node] + count[left[node]]
    return np.array(first), np.array(count)
