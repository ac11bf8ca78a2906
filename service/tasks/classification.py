"""Labels that are classes. The loss is 1 for a wrong or null prediction."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labelsieve.learners.interface import Ints, Matrix, Scores
from labelsieve.learners.risk.quiz_estimators import quiz_proposal
from labelsieve.ops.status import Measure
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions, Task
from labelsieve.streams.decoding.class_labels import ClassNames
from labelsieve.streams.messages import Value


class Classification(Task):
    has_classes, measure, null_loss, looseness = True, Measure(), 1.0, 1

    def label_reader(self, settings: Settings, known: Sequence[Value] = ()) -> Callable[[Any], Value]:
        return ClassNames(settings.class_rules, map(str, known)).resolve

    def encode(self, labels: Sequence[Value | None], classes: list[str]) -> Ints:
        index = {name: number for number, name in enumerate(classes)}
        y = np.array([index.setdefault(str(label), len(index)) for label in labels], dtype=np.int64)
        classes[:] = index
        return y

    def predictions(self, scores: Scores, classes: Sequence[str], x: Matrix) -> Predictions:
        probabilities = scores.probabilities.astype(np.float64).clip(0, 1)
        chosen = probabilities.argmax(axis=1) if scores.predictions is None else scores.predictions
        confidence, nothing = probabilities[np.arange(len(x)), chosen], [None] * len(x)
        names, loss = np.array(classes, dtype=object)[chosen].tolist(), 1 - confidence
        rounded, bound = confidence.round(4).tolist(), scores.ratio_bound.astype(np.float64)
        return Predictions(names, rounded, nothing, nothing, loss, quiz_proposal(loss), bound, probabilities, x)

    def is_mistake(self, prediction: Value | None, label: Value | None, expected_loss: float) -> bool:
        return label != prediction
