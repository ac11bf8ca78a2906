"""The search for classes that have no label yet.

A rare class has few events in any sample, so its events lie further from their neighbours than those do from theirs.
A posterior's width is a poor guide: it is largest among unusual events of common classes.
"""

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Ints
from labelsieve.learners.steps import Chain, run

_NEIGHBOURS = 12
_MOST_REFERENCES = 1000


class Isolation:
    """A local outlier factor against the unlabelled sample."""

    def __init__(self, view: Chain, sample: Tensor) -> None:
        self._view = view
        self._references = run(self._view, sample[-_MOST_REFERENCES:])
        spreads, _ = self._neighbours(self._references)
        # Among exact copies the spread is 0, and anything beside them would look infinitely isolated.
        self._spreads = spreads + 0.2 * spreads.mean() + 1e-6

    def pick(self, candidates: Tensor, asked: Tensor, blind: list[bool], random: np.random.Generator) -> Ints:
        """A candidate for each entry of `blind`: a random one where it is true, and otherwise the most isolated.

        None counts as further from its neighbours than from an event that was asked about, so one odd cluster of a
        common class does not take every label.
        """
        points = run(self._view, candidates)
        distances, neighbours = self._neighbours(points)
        usual = self._spreads[neighbours].mean(dim=1)
        if len(asked):
            distances = distances.minimum(torch.cdist(points, run(self._view, asked)).amin(dim=1))
        free, rows = np.ones(len(points), dtype=np.bool_), []
        for at_random in blind[: len(points)]:
            merit = (
                random.random(len(points))
                if at_random or not neighbours.numel()
                else (distances / usual).numpy(force=True)
            )
            row = int(np.where(free, merit, -np.inf).argmax())
            rows.append(row)
            free[row] = False
            distances = distances.minimum(torch.cdist(points, points[row, None])[:, 0])
        return np.array(rows, dtype=np.int64)

    def _neighbours(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean distance to the nearest references, and their rows. The very nearest may be the event itself."""
        count = min(_NEIGHBOURS + 1, len(self._references))
        distances, rows = torch.cdist(points, self._references).topk(count, dim=1, largest=False)
        return distances[:, 1:].mean(dim=1), rows[:, 1:]
