"""A sum of trees, evaluated without walking them.

Each tree's leaves are bits, from left to right. A test that sends an event to the right rules out the leaves on its
left, and the event lands in the first leaf that is not ruled out (Lucchese and others, QuickScorer, 2015). So one
lookup for each column answers all the tests of all the trees.
"""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.arrays import Array, InNumpy, like, to_numpy
from labelsieve.learners.interface import Floats, Ints, Matrix

MOST_LEAVES = 64
_CACHED_BYTES = 2**19
_RANKS = 2**31
"""Of the positive float32 numbers."""


class _Arrays(NamedTuple):
    tests: Matrix
    """(n, 5) A tree, a column, the highest value that goes left, and the first and the number of leaves there."""
    leaves: Matrix
    """(trees, leaves, outputs)"""


class _Lookup(NamedTuple):
    columns: Ints
    origins: Floats
    """(columns, 1) Where each column's 0 lies among the keys."""
    keys: Floats
    """The thresholds of all columns, as `_ranks` puts them in one rising order. Each column ends in one above all."""
    possible: NDArray[np.unsignedinteger]
    """(keys, trees) For the values up to each key, the leaves that are not ruled out."""
    first_leaves: Ints
    """(trees,) Each one's row among the leaves of all."""


class Trees(_Arrays, InNumpy):
    def __call__(self, x: Array) -> Array:
        trees, _, outputs = self.leaves.shape
        rows, values = self.places(to_numpy(x)) + self._lookup.first_leaves, self.leaves.reshape(-1, outputs)
        sums, ones = np.empty((len(x), outputs), np.float32), np.ones(trees, np.float32)
        step = max(_CACHED_BYTES // (trees * values[:1].nbytes), 1)
        for start in range(0, len(x), step):
            block = slice(start, start + step)
            np.matmul(ones, values.take(rows[block], axis=0), out=sums[block])
        return like(x, sums, "float32")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def places(self, x: Matrix) -> NDArray[np.uint8]:
        """(n, trees) The leaf that each event lands in."""
        lookup = self._lookup
        gaps = lookup.keys.searchsorted(_ranks(x.T.take(lookup.columns, axis=0)) + lookup.origins)
        left = np.empty((len(x), len(self.leaves)), lookup.possible.dtype)
        step = max(_CACHED_BYTES // max(len(gaps) * lookup.possible[:1].nbytes, 1), 1)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            np.bitwise_and.reduce(lookup.possible.take(gaps[:, rows], axis=0), axis=0, out=left[rows])
        return np.asarray(np.bitwise_count(~left & (left - 1)))

    @property
    def cost(self) -> int:
        """In kernel evaluations."""
        lookup, (trees, _, outputs) = self._lookup, self.leaves.shape
        return len(lookup.columns) * (20 + lookup.possible[:1].nbytes // 30) + int(trees * (3 + outputs // 8))

    @cached_property
    def _lookup(self) -> _Lookup:
        tests, bits = self.tests, np.min_scalar_type(2 ** self.leaves.shape[1] - 1)
        tree, column, first, count = tests[:, [0, 1, 3, 4]].astype(np.int64).T
        ruled_out = ((np.uint64(1) << count.astype(np.uint64)) - np.uint64(1)) << first.astype(np.uint64)
        columns, tables, keys = np.unique(column), [np.zeros((0, len(self.leaves)), bits)], [np.zeros(0)]
        origins = np.arange(len(columns)) * 4.0 * _RANKS
        for rows, origin in zip((column == each for each in columns), origins, strict=True):
            values, ranks = np.unique(tests[rows, 2], return_inverse=True)
            table = np.zeros((len(values) + 1, len(self.leaves)), bits)
            np.bitwise_or.at(table, (ranks + 1, tree[rows]), ruled_out[rows].astype(bits))
            tables.append(~np.bitwise_or.accumulate(table))
            keys.append(np.append(_ranks(values), _RANKS) + origin)
        first_leaves = np.arange(len(self.leaves)) * self.leaves.shape[1]
        return _Lookup(columns, origins[:, None], np.concatenate(keys), np.concatenate(tables), first_leaves)


def _ranks(values: Matrix) -> Floats:
    """Whole numbers in the order of the values, so that those of many columns fit side by side in a float64."""
    ranks: Floats = np.copysign(np.abs(values, dtype=np.float32).view(np.int32), values)
    return ranks
