"""A fitted model applied to events."""

from collections.abc import Sequence
from dataclasses import dataclass

from labelsieve.learners.interface import Columns, Matrix, Predictor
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

    def predict(self, events: Sequence[Event]) -> Predictions:
        x = self.encoding.encode(events)
        return self.task.without(self.predict_encoded(x), self.encoding.strangers(events, x))

    def predict_encoded(self, x: Matrix) -> Predictions:
        return self.task.predictions(self.predictor.score(x), self.classes, x, self.costs)


def columns_of(encoding: Encoding) -> Columns:
    return Columns(encoding.column_kinds, encoding.column_fields, encoding.centres, encoding.scales)
