"""The life of a pool, whatever its labels are: take a chunk of them in, refit or extend each member, and publish."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import Flag, auto
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import Arrays, Ints, Matrix, Predictor, SamplerStatus, under, within
from labelsieve.learners.members.base import Member, TrainingData, Uncertainty
from labelsieve.learners.members.label_store import Labels
from labelsieve.logs import Log

LEAST_CHUNK, _GROWTH = 20, 0.4
"""Many labels are taken in small chunks, so that members are judged and drift is found as if they came singly. The
members are brought up to date whenever the labels have grown by this share."""
_COSTLY_GROWTH, _TRIAL_SHARE, _MOST_ON_TRIAL = 5, 0.3, 20_000
"""Past the core's capacity that is costly. It waits for this factor, and for a trial on an import's last labels."""
_MOST_AMENDED_SHARE = 0.1
_RETRUSTED_SHARE, _UPSETTING_SHARE = 0.05, 0.2
"""A change in trust of the first size brings on a refit. After one of the second, the networks and the drift watch
have believed too much that was wrong."""
_LONGEST_REFIT_GAP = 400
_NUMERICAL_FAILURES = (torch.linalg.LinAlgError, ArithmeticError, ValueError)  # type: ignore[attr-defined]
"""What a member raises when its mathematics breaks down on some input."""

log = Log(__name__)


class Screening(Flag):
    """What scorers go by when they choose candidates. With neither, they choose at random."""

    DOUBT = auto()
    TARGETS = auto()


class Pool(ABC):
    def __init__(self, data: TrainingData) -> None:
        self.data, self.store = data, data.store
        self._members: dict[str, Member[Any]] = {}
        self._refit_at, self._fitted = 0, self.store.core.serials
        """The members have learned the core as it was with these serials."""

    def observe(self, unlabelled: Matrix, targets: Tensor) -> None:
        """Members take up the new sample with the next label."""
        if len(unlabelled) > 1.2 * len(self.data.unlabelled):
            self._refit_at = 0
        self.data.observe(torch.tensor(unlabelled))
        self.targets = targets

    def learn(self, labels: Labels, untimely: Ints) -> None:
        store, start, updated_at = self.store, 0, self.store.learned
        total = store.learned + labels.size
        trial_at = total - min(_TRIAL_SHARE * total, _MOST_ON_TRIAL)
        on_trial = False
        while start < labels.size:
            size = min(max(int(_GROWTH * store.learned), LEAST_CHUNK), store.room_made)
            chunk, classes = labels.take(slice(start, start := start + size)), store.class_count
            changed = self._take_in(chunk, timely=~torch.isin(chunk.serials, torch.tensor(untimely)))
            if store.size < store.capacity:
                due = store.learned - updated_at >= int(_GROWTH * updated_at)
            else:
                due = _COSTLY_GROWTH * updated_at <= store.learned < trial_at / 2
            if store.size > store.capacity and not on_trial and total - labels.size < trial_at <= store.learned < total:
                due = on_trial = True
                self._begin_trial()
            if changed or due or start >= labels.size or store.class_count > classes:
                self._update()
                updated_at = store.learned

    def amend(self, gone: Tensor, corrected: Labels) -> Tensor | None:
        """As `Sampler.amend`."""
        wanted = self._amendable(gone, corrected)
        retracted = torch.isin(self.store.core.serials, gone[~torch.isin(gone, corrected.serials)])
        if wanted is None or len(gone) > _MOST_AMENDED_SHARE * self.store.size or 2 * retracted.sum() > len(retracted):
            return None
        self.store.amend(gone, wanted)
        classes = self._amend(gone, wanted)
        self._fitted = self.store.core.serials
        self._publish()
        return classes

    def retrust(self, serials: Tensor, trust: Tensor) -> bool:
        """As `Sampler.retrust`."""
        change = self.store.retrust(serials, trust)
        if change > _UPSETTING_SHARE or (change > _RETRUSTED_SHARE and self._status().in_dispute):
            return False
        if change > _RETRUSTED_SHARE:
            self._refit_at, self.store.edits = 0, self.store.edits + 1
            self._update()
        return True

    def random(self) -> np.random.Generator:
        """The same until the next label, so that no state has to advance between calls."""
        return np.random.default_rng([self.data.seed, self.store.learned])

    def widths(self, x: Tensor) -> Array:
        posterior, embed = self.uncertainty()
        return posterior.variance(embed(x)).sqrt()

    def weigh(self, costs: Sequence[float]) -> None:
        """Only classes have costs."""
        raise NotImplementedError

    def first_guess(self) -> Predictor | None:
        """What can be served while there is no label."""
        return None

    def status(self) -> SamplerStatus:
        growth = next(filter(None, (member.growth() for member in self._members.values())), None)
        return replace(self._status(), depth=growth[0], growths=growth[1]) if growth else self._status()

    def arrays(self) -> Arrays:
        arrays = under("labels", self.store.arrays()) | {"refit_at": np.array([self._refit_at])}
        for name, member in self._members.items():
            arrays |= under(f"members/{name}", member.arrays())
        return arrays | (self._arrays() if self.store.learned else {})

    def restore(self, arrays: Arrays, labels: Labels) -> None:
        self.store.restore(within("labels", arrays), labels)
        self._refit_at, self._fitted = arrays["refit_at"].item(), self.store.core.serials
        if self.store.learned:
            self._restore(arrays)
            self._each(lambda name, member: member.restore(within(f"members/{name}", arrays), self.data))
            self._publish()

    @property
    def _members_are_current(self) -> bool:
        return torch.equal(self.store.core.serials, self._fitted)

    def _update(self) -> None:
        store, known = self.store, len(self._fitted)
        if store.learned >= self._refit_at or not torch.equal(store.core.serials[:known], self._fitted):
            self._refit_at = store.learned + min(max(int(self._refit()), 1), _LONGEST_REFIT_GAP)
        else:
            self._extend(store.core.take(slice(known, None)))
        self._fitted = store.core.serials
        self._publish()

    def _begin_trial(self) -> None:
        """How the members did on an import's first labels says little about how they will do on all."""
        self._refit_at = 0

    def _extend(self, added: Labels) -> None:
        if added.size:
            self._each(lambda _, member: member.extend(self.data, added))

    def _each(self, step: Callable[[str, Member[Any]], object], names: Iterable[str] | None = None) -> None:
        """Take the step with these members, or with all. If one fails in it, the others go on."""
        for name in list(self._members if names is None else names):
            try:
                step(name, self._members[name])
            except _NUMERICAL_FAILURES as error:
                log.error("member failed", member=name, cause=type(error).__name__, labels=self.store.learned)
                self._on_failure(name)

    @abstractmethod
    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None: ...

    @abstractmethod
    def uncertainty(self) -> Uncertainty:
        """The posterior of the leading member, or the prior while there is none."""

    @abstractmethod
    def sure(self, x: Tensor) -> Tensor:
        """Whether each row's label would teach next to nothing."""

    @abstractmethod
    def predictor(self, screening: Screening, distilled: bool) -> Predictor | None: ...

    @abstractmethod
    def _take_in(self, labels: Labels, timely: Tensor) -> bool:
        """Judge the members on the timely labels, then add all to the store. Returns whether the stream has drifted."""

    def _amendable(self, gone: Tensor, corrected: Labels) -> Labels | None:
        """The corrected labels that are to be learned, or None if only a fit from scratch would do."""
        return corrected

    @abstractmethod
    def _amend(self, gone: Tensor, corrected: Labels) -> Tensor:
        """Fit the members to the store, which has been amended so. Returns the indices of the remaining classes."""

    @abstractmethod
    def _refit(self) -> float:
        """Fit every member afresh. Returns after how many labels that is due again."""

    @abstractmethod
    def _on_failure(self, name: str) -> None: ...

    @abstractmethod
    def _publish(self) -> None: ...

    @abstractmethod
    def _status(self) -> SamplerStatus: ...

    @abstractmethod
    def _arrays(self) -> Arrays: ...

    @abstractmethod
    def _restore(self, arrays: Arrays) -> None:
        """Take up `_arrays`, and make the members that were there."""
