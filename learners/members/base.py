"""What a pool needs of a member, and what it gives its members to learn from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, Columns
from labelsieve.learners.kernels.posterior import Posterior
from labelsieve.learners.members.label_store import Labels, LabelStore
from labelsieve.learners.transforms.steps import Chain, chain_arrays, run
from labelsieve.learners.transforms.views import reduction, softened_view

BaseView = Callable[[Columns, Tensor], Chain]
NUMERICAL_FAILURES = (torch.linalg.LinAlgError, ArithmeticError, ValueError)  # type: ignore[attr-defined]
"""What a member raises when its mathematics breaks down on some input."""
_LEAST_SAMPLE = 50
_PERIODS = 5
_STEADY_SHARE = 0.045
"""Of the variance, this much may lie between the periods of a stream that does not move."""


class TrainingData:
    """The labels and the unlabelled sample. What members derive from the sample is computed once."""

    def __init__(self, columns: Columns, unlabelled: Tensor, store: LabelStore, seed: int) -> None:
        self.columns = columns
        self.unlabelled = unlabelled
        self.store = store
        self.seed = seed
        self._views: dict[tuple[BaseView, bool], Chain] = {}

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


class ScoreFunction(Protocol):
    """A member's immutable scoring function."""

    @property
    def cost(self) -> int:
        """Of scoring an event, in kernel evaluations."""

    def __call__(self, x: Tensor) -> Tensor:
        """(n, classes) Scores on the scale of centred one-hot outputs."""

    def arrays(self) -> Arrays: ...


@dataclass(frozen=True, eq=False)
class ChainFunction:
    chain: Chain

    @property
    def cost(self) -> int:
        # About this many multiplications take as long as one evaluation of the kernel.
        matrices = [tensor for step in self.chain for tensor in step if tensor.dim() == 2]
        return sum(len(matrix) // 2 + matrix.numel() // 100 for matrix in matrices)

    def __call__(self, x: Tensor) -> Tensor:
        return run(self.chain, x)

    def arrays(self) -> Arrays:
        return chain_arrays(self.chain)


class Uncertainty(NamedTuple):
    posterior: Posterior
    embed: Callable[[Tensor], Tensor]
    """From encoded events to points of the posterior."""


class Member(Protocol):
    """It exists while it is in the running: elimination drops it, and a new one returns."""

    def refit(self, data: TrainingData) -> None:
        """Learn the view and the labels afresh. It comes first, and after any change but the addition of labels."""

    def extend(self, data: TrainingData, labels: Labels) -> None:
        """Learn these labels, which have just been added to the label store."""

    def function(self) -> ScoreFunction: ...

    def uncertainty(self) -> Uncertainty | None: ...

    def left_out(self, count: int) -> Tensor | None:
        """Scores for the last `count` labels of the core, each as if it had not been learned, if it has them all."""

    def arrays(self) -> Arrays: ...

    def restore(self, arrays: Arrays, data: TrainingData) -> None: ...
