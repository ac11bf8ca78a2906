"""What differs between classification and regression in the learner: labels, samplers, fitted models and figures."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from labelsieve.learners.factory import make_sampler
from labelsieve.learners.interface import NO_SERIALS, Arrays, Columns, Ints, Labelled, Matrix, Measured, Sampler
from labelsieve.learners.regression.sampler import RegressionSampler
from labelsieve.service.quizzes.classification import ClassFigures
from labelsieve.service.quizzes.regression import RegressionFigures
from labelsieve.service.serving.device import on_device, open_device
from labelsieve.service.serving.fitted import Classifier, Regressor, columns_of
from labelsieve.service.settings import Settings
from labelsieve.streams.encoding.encoder import Encoding
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Value

Rows = TypeVar("Rows")
_Taken = TypeVar("_Taken", contravariant=True)


class Examples(NamedTuple):
    """Encoded events with their labels as they are stored."""

    serials: Ints
    x: Matrix
    labels: Sequence[Value | None]
    untimely: Ints = NO_SERIALS


class _Learns(Protocol[_Taken]):
    def restart(self, columns: Columns, unlabelled: Matrix, labelled: _Taken) -> None: ...

    def learn(self, labelled: _Taken) -> None: ...

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: _Taken) -> None: ...


class _Task(ABC, Generic[Rows]):
    """Gives examples to its sampler in the form that it takes."""

    sampler: _Learns[Rows]

    def __init__(self, settings: Settings) -> None:
        self._device = settings.device
        self.classes: list[str] = []
        """In the order of the sampler's indices. Empty in regression."""

    def restart(self, encoding: Encoding, unlabelled: Matrix, examples: Examples) -> None:
        self.classes = []
        self.sampler.restart(columns_of(encoding), unlabelled, self._rows(examples))

    def learn(self, examples: Examples) -> None:
        self.sampler.learn(self._rows(examples))

    def restore(self, arrays: Arrays, encoding: Encoding, unlabelled: Matrix, examples: Examples) -> None:
        self.sampler.restore(arrays, columns_of(encoding), unlabelled, self._rows(examples))

    @abstractmethod
    def _rows(self, examples: Examples) -> Rows: ...


class Classification(_Task[Labelled]):
    sampler: Sampler

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.sampler = on_device(self._device, make_sampler, settings.model, settings.seed, settings.targets.given)

    def _rows(self, examples: Examples) -> Labelled:
        """A new class gets the next index."""
        index = {name: number for number, name in enumerate(self.classes)}
        classes = np.array([index.setdefault(str(label), len(index)) for label in examples.labels], dtype=np.int64)
        self.classes = list(index)
        return Labelled(examples.serials, examples.x, classes, examples.untimely)

    def fitted(self, encoding: Encoding, distilled: bool = False) -> Classifier | None:
        predictor = on_device(self._device, self.sampler.distilled_predictor if distilled else self.sampler.predictor)
        return Classifier(encoding, predictor, tuple(self.classes)) if predictor else None

    def figures(self) -> ClassFigures:
        return ClassFigures(self.classes)


class Regression(_Task[Measured]):
    sampler: RegressionSampler

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.sampler = on_device(self._device, RegressionSampler, settings.model, settings.seed)

    def _rows(self, examples: Examples) -> Measured:
        serials, x, labels, untimely = examples
        targets = np.array(labels, dtype=np.float64).reshape(len(labels), -1 if labels else 1)
        return Measured(serials, x, targets, untimely)

    def fitted(self, encoding: Encoding, distilled: bool = False) -> Regressor | None:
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
