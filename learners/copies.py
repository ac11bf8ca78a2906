"""Finds near-copies among encoded events. It uses no learned view, since a flood of copies would bend that."""

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Columns, Ints, Matrix

_TEXT_COPY_DISTANCE = 0.2
_AGREEING_LABELS, _MOST_LABELS = 3, 25
_PROBES, _MOST_ROUNDS = 16, 8
_FLOOD_SHARE = 0.1


class Copies:
    def __init__(self, columns: Columns) -> None:
        text, vector = columns.kind == "text", columns.kind == "vector"
        _, field, sizes = np.unique(columns.field, return_inverse=True, return_counts=True)
        dimensions = max(len(np.unique(field[~text & ~vector])) + int(vector.sum()), 1)
        # In few dimensions distinct events lie close together, so the radius must be smaller.
        radius = 0.1 * 0.02 ** (1 / dimensions) * dimensions**0.5
        scale = np.where(text, _TEXT_COPY_DISTANCE**-0.5, np.where(vector, sizes[field] ** 0.5, 1.0) / radius)
        # Events in different categories are never copies, however many other columns there are.
        scale = np.where(columns.kind == "indicator", np.maximum(scale, 1.0), scale)
        # Texts that only mean the same are no copies. The columns of their meaning are centred, and hashes are not.
        meaning = text & (columns.centre != 0)
        self._scale = np.where(meaning, 0.0, scale)
        hashes = (np.flatnonzero(text & ~meaning & (field == each)) for each in np.unique(field[text & ~meaning]))
        self._hashes = [slice(found[0], found[-1] + 1) for found in hashes] if meaning.any() else []

    def between(self, a: Matrix, b: Matrix) -> NDArray[np.bool_]:
        """(len(a), len(b))"""
        left, right = self._scaled(a), self._scaled(b)
        products = left @ right.T
        products -= np.einsum("ij,ij->i", right, right) / 2
        close: NDArray[np.bool_] = products > (np.einsum("ij,ij->i", left, left)[:, None] - 1) / 2
        return close

    def settled(self, x: Matrix, labelled: Matrix, classes: Ints) -> NDArray[np.bool_]:
        """Whether the labels of each row's copies leave nothing to ask. One label may be a slip, so it takes a few."""
        near = self.between(x, labelled)
        counts = near.sum(axis=1)
        settled: NDArray[np.bool_] = counts >= _MOST_LABELS
        for row in np.flatnonzero(~settled & (counts >= _AGREEING_LABELS)):
            agreeing = np.bincount(classes[near[row]]).max()
            settled[row] = agreeing >= _AGREEING_LABELS * (1 + counts[row] - agreeing)
        return settled

    def best_without_floods(self, x: Matrix, order: Ints, count: int) -> Ints:
        """The first `count` rows of `order`, where only one stands for copies that would crowd out the rest."""
        for _ in range(_MOST_ROUNDS if count > 1 else 0):
            best = order[:count]
            probes = best[:: len(best) // _PROBES + 1]
            sizes = self.between(x[probes], x[best]).sum(axis=1)
            flooding = probes[sizes > max(_FLOOD_SHARE * count, 1)]
            if not len(flooding):
                break
            copies = self.between(x[flooding], x[order])
            kept = copies.sum(axis=0) == 0
            kept[copies.argmax(axis=1)] = True
            order = order[kept]
        return order[:count]

    def _scaled(self, x: Matrix) -> NDArray[np.floating]:
        scaled: NDArray[np.floating] = x * self._scale
        # Hashes give up some of their length to a text's meaning, and get it back here.
        for columns in self._hashes:
            scaled[:, columns] /= np.linalg.norm(x[:, columns], axis=1, keepdims=True).clip(min=1e-6)
        return scaled
