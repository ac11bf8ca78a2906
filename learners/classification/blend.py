"""The blend of a pool's members that scorers run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from labelsieve.learners.calibration import Calibration
from labelsieve.learners.classification.distillation import Student
from labelsieve.learners.interface import Arrays, Matrix, Scores, under, within
from labelsieve.learners.margins import least_ratio, spot_checks, top_two_margin
from labelsieve.learners.members.base import ChainFunction, ScoreFunction
from labelsieve.learners.transforms.steps import Diffuse, Gaussians, Layers
from labelsieve.learners.trees.ensemble import Trees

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

    def __call__(self, x: Tensor) -> Tensor:
        return mix(self.weights, {name: function(x) for name, function in self.functions.items()})

    def leaned(self, scores: Tensor) -> Tensor:
        return scores + scores.new_tensor(self.leans) if self.leans else scores

    @torch.inference_mode()
    def score(self, x: Matrix) -> Scores:
        rows = torch.tensor(x)
        return self.judged(self.student.scores(rows, self) if self.student else self(rows))

    def distilled(self, sample: Tensor, labelled: Tensor) -> Blend:
        """With a student in the leading member's view, if one would save time."""
        leader = self.functions[max(self.weights, key=self.weights.__getitem__)]
        # A student is exact only near the boundary that it knows.
        if self.leans or not isinstance(leader, ChainFunction) or isinstance(leader.chain[0], Trees):
            return self
        view = tuple(step for step in leader.chain[:-1] if not isinstance(step, Diffuse | Gaussians | Layers))
        cost = sum(function.cost for function in self.functions.values())
        return replace(self, student=Student.distil(self, cost, view, sample, labelled))

    def judged(self, scores: Tensor) -> Scores:
        """From this blend's scores, which it overwrites."""
        margins = top_two_margin(self.leaned(scores))
        bound = least_ratio(margins) if self.screens else torch.zeros(len(scores), dtype=torch.float32)
        if rows := spot_checks(
            scores,
            self.checked_classes,
            len(self.checked_classes) * (1 + len(scores) // _EVENTS_PER_CHECK),
            self.in_dispute,
        ):
            bound[rows] = 0.0
        return Scores(self.calibration(scores).numpy(force=True), bound.numpy(force=True))

    def arrays(self) -> Arrays:
        arrays: Arrays = {name: np.array([value]) for name, value in self.calibration._asdict().items()}
        arrays |= {"screens": np.array([self.screens]), "in_dispute": np.array([self.in_dispute])}
        arrays["checked_class"] = np.array(self.checked_classes or [-1])
        arrays |= {"leans": np.array(self.leans)} if self.leans else {}
        for name, function in self.functions.items():
            arrays |= {f"weights/{name}": np.array([self.weights[name]])} | under(f"experts/{name}", function.arrays())
        return arrays | (under("student", self.student.arrays()) if self.student else {})

    @classmethod
    def from_arrays(cls, arrays: Arrays, loaders: Mapping[str, Callable[[Arrays], ScoreFunction]]) -> Self:
        """`loaders` has one for each member, by name."""
        weights = {name: float(weight.item()) for name, weight in within("weights", arrays).items()}
        parts = {name: within(f"experts/{name}", arrays) for name in weights}
        functions = {name: loaders[name](part) for name, part in parts.items() if part}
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


def mix(weights: Mapping[str, float], scores: Mapping[str, Tensor]) -> Tensor:
    first, *rest = sorted(weights)
    total = scores[first] * weights[first]
    for name in rest:
        total.add_(scores[name], alpha=weights[name])
    return total
