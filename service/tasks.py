"""What differs between classification and regression in the learner: labels, samplers, fitted models and figures."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from labelsieve.learners.interface import Ints, Labelled, Matrix
from labelsieve.learners.regression import RegressionSampler
from labelsieve.learners.regression_interface import Measured
from labelsieve.learners.strategies import make_sampler
from labelsieve.service.class_figures import ClassFigures
from labelsieve.service.device import on_device, open_device
from labelsieve.service.prediction import Classifier, Regressor
from labelsieve.service.regression_figures import RegressionFigures
from labelsieve.service.settings import Settings
from labelsieve.streams.encoding import Encoding
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Value


class Classification:
    def __init__(self, settings: Settings) -> None:
        self.sampler = on_device(settings.device, make_sampler, settings.model, settings.seed, settings.targets.given)
        self._device = settings.device
        self.classes: list[str] = []

    def labelled(self, serials: Ints, x: Matrix, labels: Iterable[Value | None]) -> Any:
        """In the form that `sampler` takes. A new class gets the next index."""
        index = {name: number for number, name in enumerate(self.classes)}
        classes = np.array([index.setdefault(str(label), len(index)) for label in labels], dtype=np.int64)
        self.classes = list(index)
        return Labelled(serials, x, classes)

    def fitted(self, encoding: Encoding) -> Classifier | None:
        predictor = on_device(self._device, self.sampler.predictor)
        return Classifier(encoding, predictor, tuple(self.classes)) if predictor else None

    def figures(self) -> ClassFigures:
        return ClassFigures(self.classes)


class Regression:
    def __init__(self, settings: Settings) -> None:
        self.sampler = on_device(settings.device, RegressionSampler, settings.model, settings.seed)
        self._device = settings.device
        self.classes: list[str] = []

    def labelled(self, serials: Ints, x: Matrix, labels: Sequence[Value | None]) -> Any:
        """In the form that `sampler` takes."""
        return Measured(serials, x, np.array(labels, dtype=np.float64).reshape(len(labels), -1 if labels else 1))

    def fitted(self, encoding: Encoding) -> Regressor | None:
        estimator = on_device(self._device, self.sampler.predictor)
        return Regressor(encoding, estimator) if estimator else None

    def figures(self) -> RegressionFigures:
        return RegressionFigures()


def task_of(settings: Settings) -> Classification | Regression:
    open_device(settings)
    try:
        return Regression(settings) if settings.task == "regression" else Classification(settings)
    except ValueError as error:
        raise UserError(f"wrong setting: {error}") from None
