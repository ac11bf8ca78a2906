"""What a pool needs of a member, and what it gives its members to learn from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, Columns
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.label_store import Labels, LabelStore
from labelsieve.learners.members.names import likeness_to_names
from labelsieve.learners.transforms.functions import ScoreFunction
from labelsieve.learners.transforms.steps import Chain, run
from labelsieve.learners.transforms.views import reduction, softened_view

BaseView = Callable[[Columns, Tensor], Chain]
_LEAST_SAMPLE = 50
_LABEL_WEIGHT, _GUESS_SHARPNESS = 3.0, 12.0
_PERIODS = 5
_STEADY_SHARE = 0.045
"""Of the variance, this much may lie between the periods of a stream that does not move."""


class TrainingData:
    """The labels and the unlabelled sample. What members derive from the sample is computed once."""

    def __init__(self, columns: Columns, capacity: int, seed: int) -> None:
        self.columns, self.seed = columns, seed % 2**63
        named = 0 if columns.class_names is None else len(columns.class_names)
        self.store = LabelStore(columns.narrowed(capacity), len(columns.kind), named)
        self.guess: Callable[[Tensor], Tensor] | None = None
        """The pool's scores, as of its last update."""
        self.observe(self.store.core.x)

    def observe(self, unlabelled: Tensor) -> None:
        self.unlabelled = unlabelled
        self._views: dict[tuple[BaseView, bool], Chain] = {}
        vars(self).pop("movement", None)
        self.likeness_to_names = likeness_to_names(self.columns, unlabelled)

    @property
    def y(self) -> Tensor:
        """What members regress on, for each label of the core."""
        return self.store.one_hot(self.store.core.y)

    @property
    def y_scale(self) -> float:
        """It gives `y` about unit variance."""
        return math.sqrt(self.store.class_count)

    def outputs(self, labels: Labels) -> Tensor:
        """What members that use all labels aim at: here the classes, one-hot."""
        return torch.nn.functional.one_hot(labels.y, self.store.class_count).float()

    def guessed(self) -> tuple[Tensor, Tensor]:
        """The core and the sample, with each event's weight in each class: by its label, or else as the pool thinks."""
        x, weights = self.store.core.x, _LABEL_WEIGHT * self.outputs(self.store.core)
        weights *= self.store.core.trust[:, None]
        if self.guess is None or not len(self.unlabelled):
            return x, weights
        guesses = (_GUESS_SHARPNESS * self.guess(self.unlabelled)).softmax(dim=1)
        guesses = torch.nn.functional.pad(guesses, (0, weights.shape[1] - guesses.shape[1]))
        return torch.cat([x, self.unlabelled]), torch.cat([weights, guesses])

    def with_era(self, x: Tensor, serials: Tensor) -> Tensor:
        """Where a pool keeps the labels from before a drift, a further column tells them from the newer ones."""
        return x

    @property
    def present_era(self) -> Chain:
        """The steps that give new events that column."""
        return ()

    @property
    def sample(self) -> Tensor:
        """The unlabelled events, and the labelled ones while those are too few."""
        return torch.cat([self.unlabelled, self.store.core.x]) if self._scarce else self.unlabelled

    def view(self, base: BaseView, reduced: bool = False) -> Chain:
        if self._scarce or (base, reduced) not in self._views:
            view = self.view(base) if reduced else base(self.columns, self.sample)
            self._views[base, reduced] = view + reduction(run(view, self.sample)) if reduced else view
        return self._views[base, reduced]

    @cached_property
    def movement(self) -> float:
        """From 0 to 1: how clearly the sample, which is in order of arrival, changes from period to period."""
        if len(self.unlabelled) < _PERIODS * _LEAST_SAMPLE:
            return 0.0
        rows = run(self.view(softened_view), self.unlabelled)
        between = float(
            torch.stack([part.mean(dim=0) for part in rows.tensor_split(_PERIODS)]).square().sum(dim=1).mean()
        )
        return min(max((between - _STEADY_SHARE) / _STEADY_SHARE, 0.0), 1.0)

    @property
    def _scarce(self) -> bool:
        return len(self.unlabelled) < _LEAST_SAMPLE


class Uncertainty(NamedTuple):
    posterior: Posterior
    embed: Callable[[Tensor], Tensor]
    """From encoded events to points of the posterior."""

    def expecting(self, pending: Tensor) -> Uncertainty:
        """With the open requests counted as observed."""
        return Uncertainty(self.posterior.expecting(self.embed(pending)), self.embed) if len(pending) else self


class Member[Data: "TrainingData"](ABC):
    """It exists while it is in the running: elimination drops it, and a new one returns."""

    @abstractmethod
    def refit(self, data: Data) -> None:
        """Learn the view and the labels afresh. It comes first, and after any change but the addition of labels."""

    @abstractmethod
    def extend(self, data: Data, labels: Labels) -> None:
        """Learn these labels, which have just been added to the store."""

    @abstractmethod
    def function(self) -> ScoreFunction: ...

    @abstractmethod
    def arrays(self) -> Arrays: ...

    @abstractmethod
    def restore(self, arrays: Arrays, data: Data) -> None: ...

    def amend(self, data: Data, corrected: Labels, classes: Tensor) -> None:
        """Some labels have left the store, and these have joined it. The classes with these indices remain."""
        self.refit(data)

    def uncertainty(self) -> Uncertainty | None:
        return None

    def left_out(self, count: int) -> Tensor | None:
        """Scores for the last `count` labels of the core, each as if it had not been learned, if it has them all."""
        return None

    def growth(self) -> tuple[int, int] | None:
        """Its hidden layers, and how many of them it has added."""
        return None
