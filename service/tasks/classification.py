"""Labels that are classes. The loss is 1 for a wrong or null prediction."""

from collections.abc import Callable, Sequence
from functools import partial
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

    def predictions(self, scores: Scores, classes: Sequence[str], x: Matrix, costs: Sequence[float]) -> Predictions:
        probabilities, rows, variance = np.minimum(scores.probabilities, 1.0, dtype=np.float64), np.arange(len(x)), None
        chosen = probabilities.argmax(axis=1) if scores.predictions is None else scores.predictions
        if costs:
            at_stake = probabilities * costs
            chosen = at_stake.argmax(axis=1)
            at_stake[rows, chosen] = 0
            variance = (at_stake @ costs - at_stake.sum(axis=1) ** 2).clip(min=0) / min(costs) ** 2
        confidence, nothing = probabilities[rows, chosen], [None] * len(x)
        names, loss = list(map(classes.__getitem__, chosen.tolist())), 1 - confidence
        rounded, bound = confidence.round(4).tolist(), scores.ratio_bound.astype(np.float64)
        mass = partial(quiz_proposal, loss, variance)
        return Predictions(
            names, rounded, nothing, nothing, loss, mass, bound, probabilities, x, chosen, nothing, nothing
        )

    def is_mistake(self, prediction: Value | None, label: Value | None, expected_loss: float) -> bool:
        return label != prediction
