"""What scikit-learn's metrics and inspection tools ask of a fitted estimator. It is imported only when they do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelsieve.service.api.events import Given
from labelsieve.service.api.labels import Class
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.errors import UserError
from labelsieve.streams.values import Floats


class Estimator(ABC):
    def __init__(self, classes: Sequence[Class]) -> None:
        """`classes` are in the order of the predictor's outputs."""
        self._order = sorted(range(len(classes)), key=lambda at: (isinstance(classes[at], str), classes[at]))
        self._by_output = np.array(classes, object if str in map(type, classes) else None)
        self.classes = [classes[at] for at in self._order]
        """Sorted, as scikit-learn expects. Empty in regression."""

    @abstractmethod
    def _scored(self, events: Given) -> Iterator[Predictions]:
        """A slice at a time, and with no null: an array has no place for one."""

    @property
    def classes_(self) -> NDArray[Any]:
        if not self.classes:
            raise AttributeError("a regression model has no classes")
        return self._by_output.take(self._order)

    def predict_proba(self, events: Given) -> Floats:
        """(events, classes), in the order of `classes`."""
        self._require_classes()
        parts = [np.zeros((0, len(self.classes))), *(served.outputs for served in self._scored(events))]
        chances = np.concatenate(parts)[:, self._order]
        # They were computed in single precision, and `log_loss` checks their sum in double.
        normalised: Floats = chances / chances.sum(axis=1, keepdims=True)
        return normalised

    def score(self, events: Given, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, or in regression R squared."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = accuracy_score if self.classes else r2_score
        return float(metric(y, self._predicted_array(events), sample_weight=sample_weight))

    def fit(self, events: Given, y: ArrayLike | None = None) -> NoReturn:
        """Refuses. scikit-learn takes only an object with this method for an estimator."""
        raise UserError("a Model never changes: teach a Sieve, and take its model() again")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, categorical=True, string=True)
        if self.classes:
            return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=inputs)
        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags(), input_tags=inputs)

    def _predicted_array(self, events: Given) -> NDArray[Any]:
        if self.classes:
            chosen = [np.zeros(0, np.int64), *(served.chosen for served in self._scored(events))]
            return np.asarray(self._by_output[np.concatenate(chosen)])
        means = np.concatenate([served.outputs for served in self._scored(events)] or [np.zeros((0, 1))], dtype=float)
        return means[:, 0] if means.shape[1] == 1 else means

    def _require_classes(self) -> None:
        if not self.classes:
            raise UserError("a regression model has no classes; its predictions have an interval instead")
