"""The current model's predictions for past events. Each is made once, however often the figures are worked out."""

import weakref
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from labelsieve.learners.interface import Matrix
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.tasks.base import Predictions


class Opinions:
    def __init__(self) -> None:
        self._fitted: Callable[[], Fitted | None] = lambda: None
        """A weak reference, as an earlier model would take much memory."""
        self._rows: dict[Hashable, int] = {}
        self._known: Predictions | None = None

    def of(self, fitted: Fitted, keys: Sequence[Hashable], inputs: Callable[[], Matrix]) -> Predictions:
        """For one or more events. `inputs` gives a row for each key. The result holds no inputs."""
        if fitted is not self._fitted():
            self._fitted, self._rows, self._known = weakref.ref(fitted), {}, None
        new = {key: row for row, key in enumerate(keys) if key not in self._rows}
        if new or not self._known:
            made = fitted.predict_encoded(inputs()[list(new.values())])
            made = made._replace(inputs=np.zeros((len(new), 0), np.float32))
            self._known = self._known.then(made) if self._known else made
            self._rows |= {key: row for row, key in enumerate(new, len(self._rows))}
        return self._known.take(np.array([self._rows[key] for key in keys]))
