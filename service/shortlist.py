"""Keeps the rows of a large pool that are most likely to be worth a label, as a scorer does for a batch."""

import numpy as np

from labelsieve.learners.interface import Floats, Matrix
from labelsieve.service.prediction import Fitted

_ROUND_MULTIPLE = 8
_UNIFORM_SHARE = 0.2


class Shortlist:
    """It holds no two equal rows, and none that equals a row of `known`. A part of it is a uniform sample."""

    def __init__(self, size: int, model: Fitted | None, known: Matrix, random: np.random.Generator) -> None:
        self._size, self._model, self._random = size, model, random
        self._direction = random.standard_normal(known.shape[1])
        self._known = self._fingerprints(known)
        self._x, self._lots = [known[:0]], [np.zeros(0)]
        self._texts: list[bytes] = []

    def add(self, x: Matrix, texts: list[bytes]) -> None:
        self._x.append(x)
        self._lots.append(self._random.random(len(x)))
        self._texts += texts
        if len(self._texts) >= _ROUND_MULTIPLE * self._size:
            self._thin()

    def best(self) -> tuple[Matrix, list[bytes]]:
        """The encoded rows and their JSON, the most promising first."""
        self._thin()
        return self._x[0], self._texts

    def _thin(self) -> None:
        """Some rules rank rows against each other, so those kept so far are scored again among the new ones."""
        x, lots = np.concatenate(self._x), np.concatenate(self._lots)
        fingerprints, rows = np.unique(self._fingerprints(x), return_index=True)
        rows = np.sort(rows[~np.isin(fingerprints, self._known)])
        scored = self._model.predict_encoded(x[rows]).ratio_bound if self._model and len(rows) else np.zeros(len(rows))
        uniform = rows[lots[rows].argsort()[: int(_UNIFORM_SHARE * self._size)]]
        leading = rows[np.lexsort((lots[rows], scored))]
        kept = np.concatenate([leading[~np.isin(leading, uniform)][: self._size - len(uniform)], uniform])
        self._x, self._lots, self._texts = [x[kept]], [lots[kept]], [self._texts[row] for row in kept.tolist()]

    def _fingerprints(self, x: Matrix) -> Floats:
        # A matrix product may round the same row differently in different places; a sum along it does not.
        fingerprints: Floats = (x * self._direction).sum(axis=1)
        return fingerprints
