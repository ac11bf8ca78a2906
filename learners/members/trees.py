"""Pool members that are sums of trees on all labels. They learn thresholds and rules sooner than a kernel does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.interface import Arrays, Columns, Floats, Matrix, under, within
from labelsieve.learners.members.base import Member, TrainingData
from labelsieve.learners.members.label_store import Labels
from labelsieve.learners.transforms.functions import ChainFunction
from labelsieve.learners.transforms.steps import Chain, Project, Softmax, chain_arrays, load_chain
from labelsieve.learners.trees.boosting import LOGISTIC, SOFTMAX, SQUARED, boost
from labelsieve.learners.trees.ensemble import Trees
from labelsieve.learners.trees.forest import forest

_REGROWTH = 0.09
_MOST_OUTPUT_VALUES = 400_000
"""With many classes, only the newest labels are used: the time grows with labels x classes."""


class Plot(NamedTuple):
    """What trees are grown on."""

    x: Matrix
    y: Floats
    trust: Floats
    usable: NDArray[np.bool_]
    random: np.random.Generator
    earlier: Trees | None
    """Trees that were grown on nearly the same labels."""


class TreeMember(Member[TrainingData]):
    """Trees cannot take in one more label. They are grown again when the labels have grown by about a tenth."""

    def __init__(self, grow: Callable[[Plot], Chain]) -> None:
        self._grow, self._regrow_at, self._edits = grow, 0, 0

    def refit(self, data: TrainingData) -> None:
        store = data.store
        if store.learned >= self._regrow_at or store.edits != self._edits:
            self._fit(data, None)
            self._regrow_at = store.learned + int(_REGROWTH * store.size)

    def extend(self, data: TrainingData, labels: Labels) -> None:
        self.refit(data)

    def amend(self, data: TrainingData, corrected: Labels, classes: Tensor) -> None:
        self._fit(data, next(step for step in self._function.chain if isinstance(step, Trees)))

    def function(self) -> ChainFunction:
        return self._function

    def arrays(self) -> Arrays:
        return {"counts": np.array([self._regrow_at, self._edits])} | under("chain", chain_arrays(self._function.chain))

    def restore(self, arrays: Arrays, data: TrainingData) -> None:
        self._regrow_at, self._edits = arrays["counts"].tolist()
        self._function = ChainFunction(load_chain(within("chain", arrays), torch.tensor))

    def _fit(self, data: TrainingData, earlier: Trees | None) -> None:
        store = data.store
        labels = store.everything(newest=max(_MOST_OUTPUT_VALUES // data.y.shape[1], store.capacity))
        x, y = data.with_era(labels.x, labels.serials).numpy(force=True), data.outputs(labels).numpy(force=True)
        usable = np.pad(splittable(data.columns), (0, x.shape[1] - labels.x.shape[1]), constant_values=True)
        trust = labels.trust.numpy(force=True)
        chain = self._grow(Plot(x, y, trust, usable, np.random.default_rng([data.seed, store.learned]), earlier))
        self._function, self._edits = ChainFunction(data.present_era + chain), store.edits


def splittable(columns: Columns) -> NDArray[np.bool_]:
    """No one column of a text or a vector means much by itself."""
    return np.isin(columns.kind, ("number", "indicator"))


def boosted_classes(plot: Plot) -> Chain:
    to_scores = Softmax(torch.full((1,), -1 / plot.y.shape[1], dtype=torch.float32))
    if plot.y.shape[1] == 2:
        return boost(LOGISTIC, *plot._replace(y=plot.y[:, 1:])), _opposites(0.5), to_scores
    return boost(SOFTMAX, *plot), to_scores


def forest_of_classes(plot: Plot) -> Chain:
    x, y, trust, usable, random, _ = plot
    if y.shape[1] == 2:
        return forest(x, y[:, 1:] - 0.5, trust, usable, random), _opposites(1.0)
    return (forest(x, y - 1 / y.shape[1], trust, usable, random),)


def boosted_numbers(plot: Plot) -> Chain:
    return (boost(SQUARED, *plot),)


def _opposites(scale: float) -> Project:
    """Two classes need only one output."""
    return Project(torch.tensor([[-scale, scale]], dtype=torch.float32))
