"""GALAXY (Zhang, Katz-Samuels and Nowak, 2022) on sorted arrays, with many requests open at once.

Each class orders the rows by its margin. A *cut* lies between two labels that are neighbours in that order and of
which only one is the class. The rule bisects the shortest cut, and once a cut is closed it asks outwards from it.
"""

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from labelsieve.learners.interface import Ints
from labelsieve.learners.margins import AnyFloats, class_margins

UNLABELLED = -1
PENDING = -2
"""Asked for, and not answered yet."""
TOLERANCE = 2
"""A cut is followed while it misplaces at most this many more labels than the best cut does."""


class Galaxy:
    """The orderings of one trained model. After training, build another.

    `scores` is (n, classes), such as probabilities. `labels` holds a class, UNLABELLED or PENDING for each row.
    With an infinite `tolerance` every cut is followed, as in the paper.

    >>> rare = np.linspace(0, 1, 101)
    >>> galaxy = Galaxy(np.column_stack([1 - rare, rare]), np.array([0, *[-1] * 99, 1]))
    >>> galaxy.ask(1).tolist()
    [50]
    >>> galaxy.tell(np.array([50]), np.array([0]))
    >>> galaxy.ask(1).tolist()
    [75]
    """

    def __init__(self, scores: AnyFloats, labels: Ints, tolerance: float = TOLERANCE) -> None:
        if scores.ndim != 2 or labels.shape != scores.shape[:1]:
            raise ValueError(f"need a label for each row of scores: got the shapes {scores.shape} and {labels.shape}")
        if not np.isfinite(scores).all():
            raise ValueError("the scores are not all finite")
        self._margins = class_margins(scores)
        self._labels = np.full(len(labels), UNLABELLED)
        self._tolerance = tolerance
        self._orders: dict[int, Ints] = {}
        self._turn = int(np.count_nonzero(labels != UNLABELLED))
        self.tell(np.arange(len(labels)), labels)

    def ask(self, count: int) -> Ints:
        """Up to `count` rows, which become pending. There are none until two classes have a label."""
        searches = [self._search(k) for k in self._classes()]
        count = min(count, int(np.count_nonzero(self._labels == UNLABELLED))) if searches else 0
        rows = np.empty(count, np.int64)
        for pick in range(count):
            rows[pick] = next(searches[(self._turn + pick) % len(searches)])
            self._labels[rows[pick]] = PENDING
        self._turn += count
        return rows

    def tell(self, rows: Ints, classes: Ints) -> None:
        if np.min(classes, initial=0) < PENDING or np.max(classes, initial=0) >= self._margins.shape[1]:
            raise ValueError(f"a label must be a class from 0 to {self._margins.shape[1] - 1}, UNLABELLED or PENDING")
        self._labels[rows] = classes

    def bands(self) -> dict[int, tuple[float, float]]:
        """For each class that is searched, the margins between which its cuts lie."""
        bands = {}
        for k in self._classes():
            order = self._order(k)
            cuts = _cuts(self._labels[order], k, self._tolerance)
            bands[k] = self._margins.item(order[cuts[0][0]], k), self._margins.item(order[cuts[-1][1]], k)
        return bands

    def _classes(self) -> list[int]:
        classes: list[int] = np.unique(self._labels[self._labels >= 0]).tolist()
        # With two classes, one ordering is the other reversed.
        return classes[1:] if len(classes) < 2 or self._margins.shape[1] == 2 else classes

    def _search(self, k: int) -> Iterator[int]:
        """Rows to ask for class k. Its cuts take turns."""
        order = self._order(k)
        labels = self._labels[order]
        pending = np.flatnonzero(labels == PENDING)
        cuts = [
            _Cut(low, high, pending[(low < pending) & (pending < high)].tolist())
            for low, high in _cuts(labels, k, self._tolerance)
        ]
        queue = sorted((cut.priority, number) for number, cut in enumerate(cuts))
        while True:
            _, number = queue[0]
            place = cuts[number].next_place()
            heapq.heapreplace(queue, (cuts[number].priority, number))
            if 0 <= place < len(order) and self._labels[order[place]] == UNLABELLED:
                yield int(order[place])

    def _order(self, k: int) -> Ints:
        if k not in self._orders:
            self._orders[k] = np.argsort(self._margins[:, k])
        return self._orders[k]


class _Cut:
    """The places between two opposite labels, and then those around them."""

    def __init__(self, low: int, high: int, pending: list[int]) -> None:
        self._low, self._high = low, high
        self._open = len(pending)
        self._stretches = [(start - end, start) for start, end in pairwise([low, *pending, high]) if end - start > 1]
        heapq.heapify(self._stretches)
        self._outside = 0

    @property
    def priority(self) -> tuple[int, int, int]:
        """Open cuts go first, by their requests and then their length. Asking outside is the paper's Connect."""
        length = self._high - self._low
        return (0, self._open, length) if self._stretches else (1, length + self._outside // 2, 0)

    def next_place(self) -> int:
        if not self._stretches:
            distance, above = divmod(self._outside, 2)
            self._outside += 1
            return self._high + 1 + distance if above else self._low - 1 - distance
        # Halving the longest stretch without a request lets B answers shrink the cut about B times.
        negated_length, start = heapq.heappop(self._stretches)
        end = start - negated_length
        middle = (start + end) // 2
        for first, last in ((start, middle), (middle, end)):
            if last - first > 1:
                heapq.heappush(self._stretches, (first - last, first))
        self._open += 1
        return middle


def _cuts(labels: Ints, k: int, tolerance: float) -> list[tuple[int, int]]:
    """The places of neighbouring opposite labels, where a threshold would do nearly as well as anywhere."""
    places = np.flatnonzero(labels >= 0)
    member = labels[places] == k
    # Up to a constant, the labels that a threshold just above each one would put on the wrong side.
    misplaced = np.cumsum(np.where(member, 1, -1))[:-1]
    opposite = np.flatnonzero(member[:-1] != member[1:])
    kept = opposite[misplaced[opposite] <= misplaced[opposite].min() + tolerance]
    return list(zip(places[kept].tolist(), places[kept + 1].tolist(), strict=True))
