"""Merges the linear steps that follow one another in a chain. The result is for running, and is never stored."""

from typing import NamedTuple, cast

from labelsieve.learners.arrays import Array
from labelsieve.learners.transforms.steps import Chain, Project, Rescale, Step


class Affine(NamedTuple):
    matrix: Array
    shift: Array

    def __call__(self, x: Array) -> Array:
        mapped = x @ self.matrix
        mapped += self.shift
        return mapped


def fused(chain: Chain) -> Chain:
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
