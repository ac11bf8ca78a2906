"""A fitted model applied to events."""

from collections.abc import Sequence
from dataclasses import dataclass

from labelsieve.learners.interface import Columns, Matrix, Predictor, Scores
from labelsieve.service.tasks.base import Predictions, Task
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.encoding.encoder import Encoding


@dataclass(frozen=True, eq=False)
class Fitted:
    task: Task
    encoding: Encoding
    predictor: Predictor
    classes: Sequence[str]
    """In the order of the predictor's outputs. Empty in regression."""
    costs: tuple[float, ...] = ()
    """Of missing each class, where they differ."""
    temper: float = 1.0
    """The power of the probabilities. It is under 1 where agreeing with a machine has made the model too sure."""

    def predict(self, events: Sequence[Event]) -> Predictions:
        x = self.encoding.encode(events)
        return self.task.without(self.predict_encoded(x), self.encoding.strangers(events, x))

    def predict_encoded(self, x: Matrix) -> Predictions:
        scores = self.predictor.score(x)
        if self.temper != 1 and isinstance(scores, Scores):
            powers = scores.probabilities**self.temper
            scores = scores._replace(probabilities=powers / powers.sum(axis=1, keepdims=True))
        return self.task.predictions(scores, self.classes, x, self.costs)


def columns_of(encoding: Encoding) -> Columns:
    return Columns(encoding.column_kinds, encoding.column_fields, encoding.centres, encoding.scales)
