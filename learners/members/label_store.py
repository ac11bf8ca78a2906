"""The labels that a pool holds, bounded in number."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import CREDIBLE, Arrays, Labelled

_RESERVE_MULTIPLE, _MOST_VALUES = 50, 2**25
"""The reserve holds the newest labels that left the core, within both limits."""
_KEPT_SHARE, _LEAST_CORE_SHARE = 0.8, 1 / 8


class Labels(NamedTuple):
    serials: Tensor
    x: Tensor
    y: Tensor
    trust: Tensor
    """As in `Labelled`."""

    @classmethod
    def of(cls, labelled: Labelled) -> Self:
        trust = np.ones(len(labelled.serials)) if labelled.trust is None else labelled.trust
        return cls(*map(torch.tensor, (labelled.serials, labelled.x, labelled.y, trust.astype(np.float32))))

    @property
    def size(self) -> int:
        return len(self.serials)

    @property
    def credible(self) -> Tensor:
        """Whether each is fit to test a model with."""
        return self.trust >= CREDIBLE

    def take(self, rows: Tensor | slice) -> Labels:
        return Labels(*(part[rows] for part in self))

    def drawn(self, count: int, random: np.random.Generator) -> Labels:
        trust = self.trust.double().numpy(force=True)
        chances = None if (trust == 1).all() else trust / trust.sum()
        return self.take(torch.tensor(random.choice(self.size, count, p=chances)))

    def changed(self, serials: Tensor, **parts: Tensor) -> Labels:
        """With these values in the rows of these serials."""
        if not (rows := torch.isin(self.serials, serials)).any():
            return self
        serials, order = serials.sort()
        found = order[torch.searchsorted(serials, self.serials[rows])]
        return self._replace(
            **{name: getattr(self, name).index_put((rows,), new[found]) for name, new in parts.items()}
        )

    def among(self, classes: Sequence[int]) -> Tensor:
        return torch.isin(self.y, torch.tensor(classes, dtype=torch.int64))

    def then(self, later: Labels) -> Labels:
        return Labels(*(torch.cat(parts) for parts in zip(self, later, strict=True)))


class LabelStore:
    """The core is what kernel members fit exactly. Labels that leave it go to a reserve, for networks and trees.

    No member learns the labels that are held back.
    """

    def __init__(self, capacity: int, columns: int, named_classes: int) -> None:
        self.capacity, self._most_in_reserve = capacity, reserve_capacity(capacity, columns)
        none = torch.zeros(0, dtype=torch.int64)
        x = torch.zeros(0, columns, dtype=torch.float32)
        self.core = self.reserve = self.held_back = Labels(none, x, none, none.float())
        self.class_count, self._named_classes = 0, named_classes
        """The named ones count from the first label on, whether or not they have one."""
        self.learned = 0
        """All the labels ever added."""
        self.now = 0
        """The serial after the highest so far."""
        self.edits = 0
        """Counts the changes that outdate a model, other than the addition of labels of known classes."""

    @property
    def size(self) -> int:
        return self.core.size + self.reserve.size

    def everything(self, newest: int) -> Labels:
        """The core, after as much of the reserve as fits."""
        older = self.reserve.take(slice(max(self.size - newest, 0), None))
        return older.then(self.core) if older.size else self.core

    def add(self, labels: Labels) -> None:
        self.core = self.core.then(labels)
        if not labels.y.is_floating_point() and (count := int(labels.y.max()) + 1) > self.class_count:
            self.class_count, self.edits = max(count, self._named_classes), self.edits + 1
        self.learned += labels.size
        self.now = max(self.now, int(labels.serials.max()) + 1)

    def one_hot(self, classes: Tensor) -> Tensor:
        """Centred one-hot rows."""
        return torch.nn.functional.one_hot(classes, self.class_count).float() - 1 / self.class_count

    def draw(self, count: int, random: np.random.Generator) -> Labels:
        """Labels drawn with replacement, in random order. The core, which has the newest, gets an eighth at least."""
        from_reserve = int(count * min(self.reserve.size / self.size, 1 - _LEAST_CORE_SHARE))
        drawn = self.core.drawn(count - from_reserve, random)
        if not from_reserve:
            return drawn
        return drawn.then(self.reserve.drawn(from_reserve, random)).take(torch.tensor(random.permutation(count)))

    def has_room(self, count: int) -> bool:
        return self.core.size + count <= self.capacity

    @property
    def room_made(self) -> int:
        """How many labels `make_room` lets in."""
        return self.capacity - int(_KEPT_SHARE * self.capacity)

    def make_room(self, worth: Tensor, random: np.random.Generator) -> None:
        """Move labels from the core to the reserve. Each stays with a chance that grows with its `worth`."""
        leaving = max(self.core.size + self.room_made - self.capacity, 0)
        order = (torch.tensor(random.standard_exponential(self.core.size)) / worth).argsort(descending=True)
        self._retire(self.core.take(order[:leaving]))
        self.core = self.core.take(order[leaving:].sort().values)

    def keep_newest(self) -> None:
        self._retire(self.core.take(slice(self.room_made - self.capacity)))
        self.core = self.core.take(slice(self.room_made - self.capacity, None))

    def amend(self, gone: Tensor, corrected: Labels) -> None:
        """A corrected label keeps its place. Moved to the core, corrections would make it no fair sample."""
        self.held_back = self.held_back.take(~torch.isin(self.held_back.serials, gone))
        retracted = gone[~torch.isin(gone, corrected.serials)]
        parts = (part.take(~torch.isin(part.serials, retracted)) for part in (self.core, self.reserve))
        self.core, self.reserve = (
            part.changed(corrected.serials, y=corrected.y, trust=corrected.trust) for part in parts
        )
        if (unheld := corrected.take(~torch.isin(corrected.serials, self.serials()))).size:
            self.core = self.core.then(unheld)
        self.edits += 1

    def retrust(self, serials: Tensor, trust: Tensor) -> float:
        """Returns the mean change over all labels."""
        before = self.core, self.reserve, self.held_back
        self.core, self.reserve, self.held_back = after = [part.changed(serials, trust=trust) for part in before]
        changes = torch.cat([new.trust - old.trust for new, old in zip(after, before, strict=True)])
        return float(changes.abs().sum()) / max(len(changes), 1)

    def drop_empty_classes(self) -> Tensor:
        """Returns the indices that the remaining classes had."""
        parts = self.core, self.reserve, self.held_back
        kept = torch.cat([torch.arange(self._named_classes), *(part.y for part in parts)]).bincount().nonzero()[:, 0]
        self.core, self.reserve, self.held_back = (each._replace(y=torch.searchsorted(kept, each.y)) for each in parts)
        self.class_count = len(kept)
        return kept

    def forget(self, classes: Sequence[int], before: int) -> None:
        self.core, self.reserve = (
            part.take(~(part.among(classes) & (part.serials < before))) for part in (self.core, self.reserve)
        )
        self.edits += 1

    def hold_back(self, classes: Sequence[int], since: int) -> None:
        leaving = self.core.among(classes) & (self.core.serials >= since)
        self.core, self.held_back = self.core.take(~leaving), self.held_back.then(self.core.take(leaving))
        self.edits += bool(leaving.any())

    def drop_held_back(self, kept: int = 0) -> int:
        """All but the newest `kept`. Returns how many were dropped."""
        dropped = max(self.held_back.size - kept, 0)
        self.held_back = self.held_back.take(slice(dropped, None))
        return dropped

    def release(self, since: int) -> None:
        """Move the labels that are held back, from this serial on, to the core."""
        later = self.held_back.serials >= since
        self.core, self.held_back = self.core.then(self.held_back.take(later)), self.held_back.take(~later)
        self.edits += bool(later.any())

    def serials(self) -> Tensor:
        return torch.cat([self.core.serials, self.reserve.serials, self.held_back.serials])

    def arrays(self) -> Arrays:
        counts = self.core.size, self.reserve.size, self.class_count, self.learned, self.now, self.edits
        return {"counts": np.array(counts)}

    def restore(self, arrays: Arrays, labels: Labels) -> None:
        """`labels` are those of `serials()`."""
        core, reserve, self.class_count, self.learned, self.now, self.edits = arrays["counts"].tolist()
        parts = slice(core), slice(core, core + reserve), slice(core + reserve, None)
        self.core, self.reserve, self.held_back = map(labels.take, parts)

    def _retire(self, leaving: Labels) -> None:
        reserve = self.reserve.then(leaving) if self.reserve.size else leaving
        self.reserve = reserve.take(slice(-self._most_in_reserve, None))


def reserve_capacity(capacity: int, columns: int) -> int:
    return min(_RESERVE_MULTIPLE * capacity, _MOST_VALUES // columns)
