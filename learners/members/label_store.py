"""The labels that a pool holds, bounded in number."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.interface import Arrays, Labelled

_RESERVE_MULTIPLE = 4
_KEPT_SHARE = 0.8


class Labels(NamedTuple):
    serials: Tensor
    x: Tensor
    y: Tensor
    """As in `Labelled`."""

    @classmethod
    def of(cls, labelled: Labelled) -> Self:
        return cls(*map(torch.tensor, (labelled.serials, labelled.x, labelled.y)))

    @property
    def size(self) -> int:
        return len(self.serials)

    def take(self, rows: Tensor | slice) -> "Labels":
        return Labels(*(part[rows] for part in self))

    def among(self, classes: Sequence[int]) -> Tensor:
        return torch.isin(self.y, torch.tensor(classes, dtype=torch.int64))

    def then(self, later: "Labels") -> "Labels":
        return Labels(*(torch.cat(parts) for parts in zip(self, later, strict=True)))


class LabelStore:
    """The core is what kernel members fit exactly. Labels that leave it go to a reserve, which networks replay.

    No member learns the labels that are held back.
    """

    def __init__(self, capacity: int, columns: int) -> None:
        self.capacity = capacity
        none = torch.zeros(0, dtype=torch.int64)
        self.core = self.reserve = self.held_back = Labels(none, torch.zeros(0, columns, dtype=torch.float32), none)
        self.class_count = 0
        self.learned = 0
        """All the labels ever added."""
        self.now = 0
        """The serial after the highest so far."""

    def add(self, labels: Labels) -> None:
        self.core = self.core.then(labels)
        if not labels.y.is_floating_point():
            self.class_count = max(self.class_count, int(labels.y.max()) + 1)
        self.learned += labels.size
        self.now = max(self.now, int(labels.serials.max()) + 1)

    def one_hot(self, classes: Tensor) -> Tensor:
        """Centred one-hot rows."""
        return torch.nn.functional.one_hot(classes, self.class_count).float() - 1 / self.class_count

    def draw(self, count: int, random: np.random.Generator) -> Labels:
        """Labels drawn with replacement, in random order: half from the core, once there is a reserve."""
        parts = [part for part in (self.core, self.reserve) if part.size]
        first, *rest = (part.take(torch.tensor(random.integers(part.size, size=count // len(parts)))) for part in parts)
        return first.then(*rest).take(torch.tensor(random.permutation(count))) if rest else first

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
        reserve = self.reserve.then(self.core.take(order[:leaving]))
        self.reserve = reserve.take(slice(-_RESERVE_MULTIPLE * self.capacity, None))
        self.core = self.core.take(order[leaving:].sort().values)

    def keep_newest(self) -> None:
        self.core = self.core.take(slice(self.room_made - self.capacity, None))

    def forget(self, classes: Sequence[int], before: int) -> None:
        self.core, self.reserve = (
            part.take(~(part.among(classes) & (part.serials < before))) for part in (self.core, self.reserve)
        )

    def hold_back(self, classes: Sequence[int], since: int) -> None:
        leaving = self.core.among(classes) & (self.core.serials >= since)
        self.core, self.held_back = self.core.take(~leaving), self.held_back.then(self.core.take(leaving))

    def drop_held_back(self, kept: int = 0) -> int:
        """All but the newest `kept`. Returns how many were dropped."""
        dropped = max(self.held_back.size - kept, 0)
        self.held_back = self.held_back.take(slice(dropped, None))
        return dropped

    def release(self, since: int) -> None:
        """Move the labels that are held back, from this serial on, to the core."""
        later = self.held_back.serials >= since
        self.core, self.held_back = self.core.then(self.held_back.take(later)), self.held_back.take(~later)

    def serials(self) -> Tensor:
        return torch.cat([self.core.serials, self.reserve.serials, self.held_back.serials])

    def arrays(self) -> Arrays:
        return {"counts": np.array([self.core.size, self.reserve.size, self.class_count, self.learned, self.now])}

    def restore(self, arrays: Arrays, labels: Labels) -> None:
        """`labels` are those of `serials()`."""
        core, reserve, self.class_count, self.learned, self.now = arrays["counts"].tolist()
        parts = slice(core), slice(core, core + reserve), slice(core + reserve, None)
        self.core, self.reserve, self.held_back = map(labels.take, parts)
