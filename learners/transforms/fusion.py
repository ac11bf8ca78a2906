"""Rearranges a published model so that it takes fewer calls, which is what one event or a small batch pays for.

The results are for running, and are never stored.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

from labelsieve.learners.arrays import Array, library_of
from labelsieve.learners.kernels.ntk_sum import NtkSum
from labelsieve.learners.transforms.functions import ChainFunction, ScoreFunction
from labelsieve.learners.transforms.steps import Chain, KernelSum, Project, Rescale, Step, by_blocks, run


class Affine(NamedTuple):
    matrix: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        mapped = x @ self.matrix
        mapped += self.shift
        return mapped


class FusedSum:
    """A weighted sum of members' functions. The kernels of one shape are evaluated together."""

    def __init__(self, functions: Mapping[str, ScoreFunction], weights: Mapping[str, float]) -> None:
        self._parts: list[Callable[[Array], Array]] = []
        kernels: dict[tuple[int, ...], list[Chain]] = {}
        for name, weight in sorted(weights.items()):
            if not isinstance(function := functions[name], ChainFunction):
                self._parts.append(partial(_weighted, weight, function))
                continue
            for chain in map(fused, filter(None, (function.chain, function.prior))):
                if isinstance(last := chain[-1], KernelSum):
                    weighted = KernelSum(last.points, last.coefficients * weight)
                    kernels.setdefault(tuple(last.points.shape), []).append((*chain[:-1], weighted))
                else:
                    self._parts.append(partial(_weighted, weight, partial(run, chain)))
        self._parts += map(_Kernels, kernels.values())

    def __call__(self, x: Array) -> Array:
        return by_blocks(self._on_block, x, x.shape[1])

    def _on_block(self, x: Array) -> Array:
        total = self._parts[0](x)
        for part in self._parts[1:]:
            total += part(x)
        return total


class _Kernels:
    """The sum of chains that end in a `KernelSum` of one shape."""

    def __init__(self, chains: Sequence[Chain]) -> None:
        self._views = [chain[:-1] for chain in chains]
        points, coefficients = zip(*(chain[-1] for chain in chains), strict=True)
        stack = library_of(points[0]).stack
        self._sum, self._stored = NtkSum(stack(points), stack(coefficients)), len(points[0])

    def __call__(self, x: Array) -> Array:
        views = [run(view, x) for view in self._views]
        return by_blocks(self._sum, library_of(x).concatenate(views, axis=1) if views[1:] else views[0], self._stored)


def _weighted(weight: float, function: Callable[[Array], Array], x: Array) -> Array:
    return function(x) * weight


def fused(chain: Chain) -> Chain:
    """With the linear steps that follow one another merged."""
    steps: list[Step | Affine] = []
    for step in chain:
        merged = _merged(steps[-1], step) if steps else None
        steps[-1:] = [merged] if merged else [*steps[-1:], step]
    return cast(Chain, tuple(steps))


def _merged(first: Step | Affine, second: Step) -> Rescale | Affine | None:
    match first, second:
        case Rescale(scale, shift), Rescale():
            return Rescale(scale * second.scale, second(shift))
        case Rescale(scale, shift), Project(matrix):
            return Affine(scale[:, None] * matrix, second(shift[None]))
        case Affine(matrix, shift), Project():
            return Affine(second(matrix), second(shift))
    return None
