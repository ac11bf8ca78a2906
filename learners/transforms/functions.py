"""What scorers run of a pool member."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

from labelsieve.learners.arrays import Array
from labelsieve.learners.interface import Arrays, under, within
from labelsieve.learners.transforms.steps import Chain, chain_arrays, load_chain, run
from labelsieve.learners.trees.ensemble import Trees


class ScoreFunction(Protocol):
    """A member's immutable scoring function."""

    @property
    def cost(self) -> int:
        """Of scoring an event, in kernel evaluations."""

    def __call__(self, x: Array) -> Array:
        """(n, classes) Scores on the scale of centred one-hot outputs."""

    def arrays(self) -> Arrays: ...


@dataclass(frozen=True, eq=False)
class ChainFunction:
    chain: Chain
    prior: Chain = ()
    """Its scores are added."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        own = {name: array for name, array in arrays.items() if not name.startswith("prior/")}
        return cls(load_chain(own), load_chain(within("prior", arrays)))

    @property
    def cost(self) -> int:
        return sum(
            step.cost if isinstance(step, Trees) else sum(map(_cost_of, step)) for step in self.chain + self.prior
        )

    def __call__(self, x: Array) -> Array:
        return run(self.chain, x) + run(self.prior, x) if self.prior else run(self.chain, x)

    def arrays(self) -> Arrays:
        return chain_arrays(self.chain) | under("prior", chain_arrays(self.prior))


def _cost_of(array: Array) -> int:
    # About this many multiplications take as long as one evaluation of the kernel.
    return len(array) // 2 + math.prod(array.shape) // 100 if array.ndim == 2 else 0
