"""The labels that a pool holds, bounded in number."""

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
    classes: Tensor

    @classmethod
    def of(cls, labelled: Labelled) -> Self:
        return cls(*map(torch.tensor, labelled))

    @property
    def size(self) -> int:
        return len(self.serials)

    def take(self, rows: Tensor | slice) -> "Labels":
        return Labels(*(part[rows] for part in self))

    def then(self, later: "Labels") -> "Labels":
        return Labels(*(torch.cat(parts) for parts in zip(self, later, strict=True)))


class Memory:
    """The core is what kernel members fit exactly. Labels that leave it go to a reserve, which networks replay."""

    def __init__(self, capacity: int, columns: int) -> None:
        self._capacity = capacity
        none = torch.zeros(0, dtype=torch.int64)
        self.core = self.reserve = Labels(none, torch.zeros(0, columns, dtype=torch.float32), none)
        self.class_count = 0
        self.learned = 0
        """All the labels ever added."""
        self.now = 0
        """The serial after the highest so far."""

    def add(self, labels: Labels) -> None:
        self.core = self.core.then(labels)
        self.class_count = max(self.class_count, int(labels.classes.max()) + 1)
        self.learned += labels.size
        self.now = max(self.now, int(labels.serials.max()) + 1)

    def targets(self, classes: Tensor) -> Tensor:
        """Centred one-hot rows."""
        return torch.nn.functional.one_hot(classes, self.class_count).float() - 1 / self.class_count

    def draw(self, count: int, random: np.random.Generator) -> Labels:
        """Labels drawn with replacement, in random order: half from the core, once there is a reserve."""
        parts = [part for part in (self.core, self.reserve) if part.size]
        first, *rest = (part.take(torch.tensor(random.integers(part.size, size=count // len(parts)))) for part in parts)
        return first.then(*rest).take(torch.tensor(random.permutation(count))) if rest else first

    def has_room(self, count: int) -> bool:
        return self.core.size + count <= self._capacity

    @property
    def room_made(self) -> int:
        """How many labels `make_room` lets in."""
        return self._capacity - int(_KEPT_SHARE * self._capacity)

    def make_room(self, worth: Tensor, random: np.random.Generator) -> None:
        """Move labels from the core to the reserve. Each stays with a chance that grows with its `worth`."""
        leaving = max(self.core.size + self.room_made - self._capacity, 0)
        order = (torch.tensor(random.standard_exponential(self.core.size)) / worth).argsort(descending=True)
        reserve = self.reserve.then(self.core.take(order[:leaving]))
        self.reserve = reserve.take(slice(-_RESERVE_MULTIPLE * self._capacity, None))
        self.core = self.core.take(order[leaving:].sort().values)

    def forget(self, before: int) -> None:
        self.core, self.reserve = (part.take(part.serials >= before) for part in (self.core, self.reserve))

    def swap(self, first: int, second: int, before: int) -> None:
        """Exchange two classes in the labels that are older than the serial `before`."""
        exchanged = torch.arange(self.class_count)
        exchanged[first], exchanged[second] = second, first
        self.core, self.reserve = (
            part._replace(classes=torch.where(part.serials < before, exchanged[part.classes], part.classes))
            for part in (self.core, self.reserve)
        )

    def serials(self) -> Tensor:
        return torch.cat([self.core.serials, self.reserve.serials])

    def arrays(self) -> Arrays:
        return {
            "counts": np.array([self.core.size, self.class_count, self.learned, self.now]),
            "classes": torch.cat([self.core.classes, self.reserve.classes]).numpy(force=True),
        }

    def restore(self, arrays: Arrays, labels: Labels) -> None:
        """`labels` are those of `serials()`. Their classes are the stored ones, which a swap may have changed."""
        core_size, self.class_count, self.learned, self.now = arrays["counts"].tolist()
        labels = labels._replace(classes=torch.tensor(arrays["classes"]))
        self.core, self.reserve = labels.take(slice(core_size)), labels.take(slice(core_size, None))
