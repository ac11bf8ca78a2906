"""What scorers run of a river classifier.

Nothing is pickled, so the classifier travels as the labels that it learned, and is trained again on arrival. Its class
is named only by local settings.
"""

import copy
import inspect
import pkgutil
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from labelsieve.learners.arrays import Array, InNumpy, like, to_numpy
from labelsieve.learners.calibration import SHARPNESS
from labelsieve.learners.interface import Arrays, Ints, Matrix
from labelsieve.learners.options import RiverOptions

_TRIED_ROWS = 12
_LEAST_PROBABILITY = 0.01


def make_classifier(options: RiverOptions) -> Any:
    """Raises ValueError unless the options name a river classifier and arguments that it takes."""
    from river.base import Classifier

    try:
        kind = pkgutil.resolve_name(f"river.{options.classifier}")
        if not (isinstance(kind, type) and issubclass(kind, Classifier)):
            raise TypeError("it is not a classifier")
        seed = {"seed": 0} if "seed" in inspect.signature(kind).parameters else {}
        return kind(**(seed | options.arguments))
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"cannot use river's {options.classifier}: {error}") from error


def try_out(options: RiverOptions) -> None:
    """Raises ValueError unless the classifier can be made, and can learn from the kind of rows that it will get."""
    make_classifier(options)
    x = np.random.default_rng(0).normal([-1, 0, 3], size=(_TRIED_ROWS, 3)).astype(np.float32)
    try:
        RiverFunction.trained(options, x, (x[:, 0] > -1).astype(np.int64), 2)(x)
    except Exception as error:  # each classifier raises its own
        cause = f"it fails on standardised numbers, which may be negative ({type(error).__name__}: {error})"
        raise ValueError(f"cannot use river's {options.classifier}: {cause}") from error


@dataclass(frozen=True, eq=False)
class RiverFunction(InNumpy):
    classifier: Any
    x: Matrix
    classes: Ints
    class_count: int
    cost = 0
    """Whoever names a river member accepts its cost, so it does not push other members out of service."""

    @classmethod
    def trained(cls, options: RiverOptions, x: Matrix, classes: Ints, class_count: int) -> Self:
        return cls(_teach(make_classifier(options), x, classes), x, classes, class_count)

    @classmethod
    def from_arrays(cls, options: RiverOptions, arrays: Arrays) -> Self:
        return cls.trained(options, arrays["x"], arrays["classes"], arrays["class_count"].item())

    def extended(self, x: Matrix, classes: Ints, class_count: int) -> RiverFunction:
        classifier = _teach(copy.deepcopy(self.classifier), x, classes)
        return RiverFunction(
            classifier, np.concatenate([self.x, x]), np.concatenate([self.classes, classes]), class_count
        )

    def __call__(self, x: Array) -> Array:
        probabilities = np.zeros((len(x), self.class_count), np.float32)
        for row, features in enumerate(_as_dicts(to_numpy(x))):
            try:
                given = self.classifier.predict_proba_one(features)
            except NotImplementedError:
                given = {self.classifier.predict_one(features): 1.0}
            for index, probability in given.items():
                if index is not None and index < self.class_count:
                    probabilities[row, int(index)] = probability
        logits = np.log(np.nan_to_num(probabilities).clip(_LEAST_PROBABILITY, 1.0))
        return like(x, (logits - logits.mean(axis=1, keepdims=True)) / SHARPNESS, "float32")

    def arrays(self) -> Arrays:
        return {
            "x": self.x,
            "classes": self.classes,
            "class_count": np.array([self.class_count]),
        }


def _teach(classifier: Any, x: Matrix, classes: Ints) -> Any:
    for features, index in zip(_as_dicts(x), classes.tolist(), strict=True):
        # A binary classifier takes True and False, and learns nothing of further classes.
        if classifier._multiclass or index < 2:
            classifier.learn_one(features, index if classifier._multiclass else bool(index))
    return classifier


def _as_dicts(x: Matrix) -> list[dict[int, float]]:
    return [dict(enumerate(row)) for row in x.tolist()]
