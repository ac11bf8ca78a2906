"""A sum of trees, evaluated without walking them.

Each tree's leaves are bits, from left to right. A test that sends an event to the right rules out the leaves on its
left, and the event lands in the first leaf that is not ruled out (Lucchese and others, QuickScorer, 2015). So one
lookup for each column answers all the tests of all the trees.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MOST_LEAVES = 64
_CACHED_BYTES = 2**19


class _Arrays(NamedTuple):
    tests: Tensor
    """(n, 5) A tree, a column, the highest value that goes left, and the first and the number of leaves there."""
    leaves: Tensor
    """(trees, leaves, outputs)"""


class _Lookup(NamedTuple):
    columns: Tensor
    thresholds: Tensor
    """(columns, most) Rising, and padded with infinity."""
    first_rows: NDArray[np.int64]
    possible: NDArray[np.unsignedinteger]
    """(rows, trees) For each column and each gap between its thresholds, the leaves that are not ruled out."""


class Trees(_Arrays):
    def __call__(self, x: Tensor) -> Tensor:
        trees, leaves, outputs = self.leaves.shape
        rows = self.places(x) + np.arange(0, trees * leaves, leaves, dtype=np.int32)
        return torch.nn.functional.embedding_bag(torch.as_tensor(rows), self.leaves.view(-1, outputs), mode="sum")

    def places(self, x: Tensor) -> NDArray[np.uint8]:
        """(n, trees) The leaf that each event lands in."""
        lookup = self._lookup
        gaps = torch.searchsorted(lookup.thresholds, x.T[lookup.columns].float().contiguous()).numpy(force=True)
        gaps += lookup.first_rows[:, None]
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
        return len(lookup.columns) * (20 + lookup.possible[:1].nbytes // 30) + trees * (3 + outputs // 8)

    @cached_property
    def _lookup(self) -> _Lookup:
        tests, bits = self.tests.numpy(force=True), np.min_scalar_type(2 ** self.leaves.shape[1] - 1)
        tree, column, first, count = tests[:, [0, 1, 3, 4]].astype(np.int64).T
        ruled_out = ((np.uint64(1) << count.astype(np.uint64)) - np.uint64(1)) << first.astype(np.uint64)
        columns, tables, thresholds = np.unique(column), [np.zeros((0, len(self.leaves)), bits)], []
        for rows in (column == each for each in columns):
            values, ranks = np.unique(tests[rows, 2], return_inverse=True)
            table = np.zeros((len(values) + 1, len(self.leaves)), bits)
            np.bitwise_or.at(table, (ranks + 1, tree[rows]), ruled_out[rows].astype(bits))
            tables.append(~np.bitwise_or.accumulate(table))
            thresholds.append(values)
        padded = np.full((len(columns), max(map(len, thresholds), default=0)), np.inf, np.float32)
        for row, values in zip(padded, thresholds, strict=True):
            row[: len(values)] = values
        first_rows = np.cumsum([len(table) for table in tables])[:-1]
        return _Lookup(torch.tensor(columns), torch.tensor(padded), first_rows, np.concatenate(tables))
