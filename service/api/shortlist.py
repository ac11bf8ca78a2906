"""Keeps the rows of a large pool that are most likely to be worth a label, as a scorer does for a batch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Matrix
from labelsieve.service.serving.fitted import Fitted
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import joined

_ROUND_MULTIPLE = 8
_UNIFORM_SHARE = 0.2


class Shortlist:
    """It holds no two equal rows, and none that equals a row of `known`. A part of it is a uniform sample."""

    def __init__(self, size: int, model: Fitted | None, known: Matrix, random: np.random.Generator) -> None:
        self._size, self._model, self._random = size, model, random
        self._direction = random.standard_normal(known.shape[1])
        self._known = self._fingerprints(known)
        self._x, self._free = [known[:0]], [np.zeros(0, np.bool_)]
        self._draws, self._ids = np.zeros(0), list[str]()
        self._kept: list[Event] = []
        self._chunks: list[Sequence[Event]] = []
        """Since the last thinning. A table's rows become dicts only if they are kept."""

    def add(self, x: Matrix, ids: list[str], rows: Sequence[Event], free: NDArray[np.bool_]) -> None:
        """Only the rows that are `free` may be kept."""
        self._x.append(x)
        self._free.append(free)
        self._chunks.append(rows)
        self._ids += ids
        if len(self._ids) >= _ROUND_MULTIPLE * self._size:
            self._thin()

    def best(self) -> tuple[Matrix, list[tuple[str, Event]]]:
        """The encoded rows, and each with its id, the most promising first."""
        self._thin()
        return self._x[0], list(zip(self._ids, self._kept, strict=True))

    def _thin(self) -> None:
        """Some rules rank rows against each other, so those kept so far are scored again among the new ones."""
        x, free = np.concatenate(self._x), np.flatnonzero(np.concatenate(self._free))
        draws = np.append(self._draws, self._random.random(len(x) - len(self._draws)))
        fingerprints, rows = np.unique(self._fingerprints(x)[free], return_index=True)
        rows = free[np.sort(rows[~np.isin(fingerprints, self._known)])]
        scored = self._model.predict_encoded(x[rows]).ratio_bound if self._model and len(rows) else np.zeros(len(rows))
        uniform = rows[draws[rows].argsort()[: int(_UNIFORM_SHARE * self._size)]]
        leading = rows[np.lexsort((draws[rows], scored))]
        kept = np.concatenate([leading[~np.isin(leading, uniform)][: self._size - len(uniform)], uniform])
        old, new = len(self._kept), joined(self._chunks)
        self._kept = [self._kept[row] if row < old else new[row - old] for row in kept.tolist()]
        self._ids, self._chunks = [self._ids[row] for row in kept.tolist()], []
        self._x, self._draws, self._free = [x[kept]], draws[kept], [np.ones(len(kept), np.bool_)]

    def _fingerprints(self, x: Matrix) -> Floats:
        # A matrix product may round the same row differently in different places; a sum along it does not.
        fingerprints: Floats = (x * self._direction).sum(axis=1, dtype=np.float64)
        return fingerprints
