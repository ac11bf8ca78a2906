"""The blend of a pool's members that scorers run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from labelsieve.learners.arrays import Array, like, to_numpy
from labelsieve.learners.calibration import Calibration
from labelsieve.learners.classification.student import Student
from labelsieve.learners.interface import Arrays, Matrix, Scores, under, within
from labelsieve.learners.margins import least_ratio, spot_checks, top_two_margin
from labelsieve.learners.transforms.functions import ScoreFunction
from labelsieve.learners.transforms.fusion import FusedSum

NAMES = "class-names"
"""What is served before the first label, in the place of a member."""
_EVENTS_PER_CHECK = 400


@dataclass(frozen=True, eq=False)
class Blend:
    functions: Mapping[str, ScoreFunction]
    weights: Mapping[str, float]
    calibration: Calibration
    checked_classes: tuple[int, ...] = ()
    """The scorer also passes on a few events that are surely in these classes, for spot checks."""
    screens: bool = True
    """False when picks are random, so that the scorer's choice of candidates must be random too."""
    student: Student | None = None
    in_dispute: bool = False
    leans: tuple[float, ...] = ()
    """Added to the scores, they move the boundary to where the classes' costs balance."""

    def __call__(self, x: Array) -> Array:
        return mix(self.weights, {name: function(x) for name, function in self.functions.items()})

    def leaned(self, scores: Array) -> Array:
        return scores + like(scores, self.leans) if self.leans else scores

    def score(self, x: Array) -> Scores:
        return self.judged(to_numpy(self.student.scores(x, self.served) if self.student else self.served(x)))

    @cached_property
    def served(self) -> FusedSum:
        """It gives what a call does, sooner. The preparation only repays a model that is published."""
        return FusedSum(self.functions, self.weights)

    def judged(self, scores: Matrix) -> Scores:
        """From this blend's scores."""
        bound = least_ratio(top_two_margin(self.leaned(scores))) if self.screens else np.zeros(len(scores), np.float32)
        if checked := self.checked_classes:
            count = len(checked) * (1 + len(scores) // _EVENTS_PER_CHECK)
            if rows := spot_checks(scores, checked, count, self.in_dispute):
                bound[rows] = 0.0
        return Scores(self.calibration(scores), bound)

    def arrays(self) -> Arrays:
        arrays: Arrays = {name: np.array([value]) for name, value in self.calibration._asdict().items()}
        arrays |= {"screens": np.array([self.screens]), "in_dispute": np.array([self.in_dispute])}
        arrays["checked_class"] = np.array(self.checked_classes or [-1])
        arrays |= {"leans": np.array(self.leans)} if self.leans else {}
        for name, function in self.functions.items():
            arrays |= {f"weights/{name}": np.array([self.weights[name]])} | under(f"experts/{name}", function.arrays())
        return arrays | (under("student", self.student.arrays()) if self.student else {})

    @classmethod
    def from_arrays(cls, arrays: Arrays, load: Callable[[str, Arrays], ScoreFunction]) -> Self:
        """`load` makes a member's function from its name and its arrays."""
        weights = {name: float(weight.item()) for name, weight in within("weights", arrays).items()}
        parts = {name: within(f"experts/{name}", arrays) for name in weights}
        functions = {name: load(name, part) for name, part in parts.items() if part}
        # Format 1 has only the sharpness.
        further = (float(arrays[name].item()) for name in ("bend", "ceiling") if name in arrays)
        calibration = Calibration(float(arrays["sharpness"].item()), *further)
        checked = tuple(index for index in arrays["checked_class"].tolist() if index >= 0)
        student = Student.from_arrays(part) if (part := within("student", arrays)) else None
        screens, in_dispute = bool(arrays["screens"].item()), bool(np.any(arrays.get("in_dispute", False)))
        numbers = calibration.sharpness, 1 + calibration.bend, calibration.ceiling, *weights.values()
        if not weights or len(functions) < len(weights) or min(numbers) <= 0:
            raise ValueError("the model lacks a member, or its weights are not positive numbers")
        leans = tuple(arrays["leans"].tolist()) if "leans" in arrays else ()
        return cls(functions, weights, calibration, checked, screens, student, in_dispute, leans)


def mix(weights: Mapping[str, float], scores: Mapping[str, Array]) -> Array:
    first, *rest = sorted(weights)
    total = scores[first] * weights[first]
    for name in rest:
        total += scores[name] * weights[name]
    return total
