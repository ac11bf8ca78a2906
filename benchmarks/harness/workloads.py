"""The three synthetic streams on which speed is measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]
Event = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    columns: int
    classes: Sequence[str]
    embedding: bool = field(default=False, kw_only=True)
    """The numbers are one array, and not a field each."""
    features: Callable[[Event], dict[str, float]] | None = field(default=None, kw_only=True)
    """Where events are not plain numbers: how a peer gets sparse ones of about unit size."""

    @property
    def names(self) -> list[str]:
        return ["embedding"] if self.embedding else [f"feature_{column}" for column in range(self.columns)]


@dataclass(frozen=True)
class Workload(Layout):
    draw: Callable[[np.random.Generator, int], Rows]
    classify: Callable[[Rows], NDArray[np.int64]]

    def rows(self, count: int, seed: int) -> Rows:
        return self.draw(np.random.default_rng(seed), count).round(6)

    def events(self, count: int, seed: int) -> list[Event]:
        """Without ids."""
        names, rows = self.names, self.rows(count, seed).tolist()
        return [dict(zip(names, [row] if self.embedding else row, strict=True)) for row in rows]

    def labels(self, events: Sequence[Mapping[str, Any]]) -> list[str]:
        rows = np.array(list(map(itemgetter(*self.names), events)))
        return [self.classes[index] for index in self.classify(rows).tolist()]

    def truth(self, event: Mapping[str, Any]) -> str:
        return self.labels([event])[0]


def _interaction() -> Workload:
    """Four of the 30 numbers decide, two of them by their product."""
    return Workload(
        30,
        ["no", "yes"],
        lambda random, count: random.standard_normal((count, 30)),
        lambda x: (x[:, 0] * x[:, 1] + x[:, 2] - x[:, 3] > 0).astype(np.int64),
    )


def _clusters(columns: int, classes: int, embedding: bool = False) -> Workload:
    """Each class has three overlapping clusters in 16 dimensions. An event's class is that of the nearest centre."""
    fixed = np.random.default_rng([columns, classes])
    centres = fixed.standard_normal((3 * classes, 16))
    basis = np.linalg.qr(fixed.standard_normal((columns, 16))).Q.T
    centres *= 4 / np.linalg.norm(centres, axis=1, keepdims=True)

    def draw(random: np.random.Generator, count: int) -> Rows:
        x = (centres[random.integers(len(centres), size=count)] + random.standard_normal((count, 16))) @ basis
        if embedding:
            x += 0.2 * random.standard_normal(x.shape)
            x /= np.linalg.norm(x, axis=1, keepdims=True)
        return x

    names = [f"class-{index}" for index in range(classes)]
    return Workload(
        columns, names, draw, lambda x: (x @ basis.T @ centres.T).argmax(axis=1) % classes, embedding=embedding
    )


WORKLOADS = {"30x2": _interaction(), "16x26": _clusters(16, 26), "384x10": _clusters(384, 10, embedding=True)}
