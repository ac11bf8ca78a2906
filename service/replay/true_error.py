"""All labels of a replayed file, kept compactly, and how the predictions fared against them."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.known import REGRESSION, TASKS
from labelsieve.streams.decoding.class_labels import class_keys
from labelsieve.streams.errors import BadMessageError

Reject = Callable[[int, BadMessageError], None]
"""Is told of each row whose label the daemon would reject. That row then counts as having none."""


class ClassTruth:
    """The error is the share of wrong predictions, null ones included."""

    def __init__(self, settings: Settings, reject: Reject) -> None:
        self._settings, self._reject = settings, reject
        self._faults: dict[int, BadMessageError] = {}
        self._key, self._decisions = class_keys(settings.labels), settings.decisions
        self._auto: Counter[float | None] = Counter()
        """Automatic predictions by their loss."""
        self._cost = self._predicted = 0.0
        self._rows = array("I")
        self._numbers: dict[str | bytes, int] = {}
        self._labels: list[Any] = []
        self._keys: list[str | None] = []
        self._seen: Counter[str | None] = Counter()
        self._right: Counter[str | None] = Counter()
        self._last_said: Sequence[Any] = ()

    def mark(self, labels: Sequence[Any], served: Predictions) -> None:
        """Store the next rows' labels, and judge their predictions."""
        try:
            numbers = list(map(self._numbers.__getitem__, labels))
        except KeyError, TypeError:
            numbers = list(map(self._number, labels))
        if self._faults:
            for row, number in enumerate(numbers, len(self._rows)):
                if number in self._faults:
                    self._reject(row, self._faults[number])
        self._rows.extend(numbers)
        self._last_said = served.values
        for (number, said), count in Counter(zip(numbers, served.values, strict=True)).items():
            if (loss := self._loss(number, said)) is not None:
                self._seen[self._keys[number]] += count
                self._right[self._keys[number]] += 0 if loss else count
                if said is not None and self._decisions.costs:
                    self._predicted += count
                    self._cost += count * loss * self._decisions.costs_of([self._keys[number] or ""])[0]
        if self._decisions.max_error:
            self._auto.update(compress(self.losses, served.autos))

    @property
    def losses(self) -> list[float | None]:
        """Of the last batch; None for a row without a label."""
        return list(map(self._loss, self._rows[-len(self._last_said) :], self._last_said, strict=True))

    @property
    def costs(self) -> list[float | None]:
        """As `losses`, weighed by `decisions.costs`."""
        if not self._decisions.costs:
            return self.losses
        prices = self._decisions.costs_of([self._keys[number] or "" for number in self._rows[-len(self._last_said) :]])
        return [loss and loss * price for loss, price in zip(self.losses, prices, strict=True)]

    def label(self, row: int) -> Any:
        return self._labels[self._rows[row]]

    @property
    def classes(self) -> list[str | None]:
        return list(self._seen)

    @property
    def labelled(self) -> int:
        return self._seen.total()

    @property
    def error(self) -> float | None:
        return (self.labelled - self._right.total()) / self.labelled if self._seen else None

    def other_errors(self) -> dict[str, float]:
        recalls = [self._right[key] / count for key, count in self._seen.items()]
        found = {"balanced_error": 1 - fmean(recalls)} if recalls else {}
        if judged := self._auto[0.0] + self._auto[1.0]:
            found["auto_error"] = self._auto[1.0] / judged
        return found | ({"true_cost": self._cost / self._predicted} if self._predicted else {})

    def _loss(self, number: int, said: Any) -> float | None:
        key = self._keys[number]
        return None if key is None else float(said is None or key != self._keys[self._number(said)])

    def _number(self, label: Any) -> int:
        # As keys, 1 and true would be equal.
        name = label if type(label) is str else msgspec.json.encode(label)
        number = self._numbers.setdefault(name, len(self._labels))
        if number == len(self._labels):
            try:
                # A new reader knows no other class, so only the labels that are bought count towards max_classes.
                if label is not None:
                    TASKS[self._settings.task].label_reader(self._settings)(label)
            except BadMessageError as error:
                self._faults[number], label = error, None
            self._labels.append(label)
            self._keys.append(None if label is None else self.key(label))
        return number

    def key(self, label: Any) -> str:
        """Equal for all spellings of a class."""
        return self._key(label) or str(label)


class NumericTruth:
    """The error is the mean squared error of the predictions that are not null."""

    classes = ()

    def __init__(self, settings: Settings, reject: Reject) -> None:
        self._read, self._reject = REGRESSION.label_reader(settings), reject
        self._numbers = array("d")
        self._starts = array("Q", [0])
        self._sums = np.zeros(3)
        self._judged = self.labelled = 0
        self.losses: list[float | None] = []
        """Of the last batch; None for a row without a label or a prediction."""

    def mark(self, labels: Sequence[Any], served: Predictions) -> None:
        """Store the next rows' labels, and judge their predictions."""
        judged = {}
        for row, (label, *said) in enumerate(zip(labels, served.values, served.lows, served.highs, strict=True)):
            if label is not None:
                try:
                    value: Any = self._read(label)
                except BadMessageError as error:
                    self._reject(len(self._starts) - 1, error)
                else:
                    self._numbers.extend(value if isinstance(value, list) else [value])
                    self.labelled += 1
                    if said[0] is not None:
                        judged[row] = [value, *said]
            self._starts.append(len(self._numbers))
        self.losses = [None] * len(labels)
        if judged:
            truth, mean, low, high = np.array([*judged.values()]).reshape(len(judged), 4, -1).swapaxes(0, 1)
            scores = np.array([(truth - mean) ** 2, np.abs(truth - mean), (low <= truth) & (truth <= high)])
            self._sums += scores.mean(axis=2).sum(axis=1)
            self._judged += len(judged)
            for row, loss in zip(judged, scores[0].mean(axis=1).tolist(), strict=True):
                self.losses[row] = loss

    @property
    def costs(self) -> list[float | None]:
        return self.losses

    def label(self, row: int) -> float | list[float] | None:
        y = self._numbers[self._starts[row] : self._starts[row + 1]].tolist()
        return y[0] if len(y) == 1 else y or None

    @property
    def error(self) -> float | None:
        return float(self._sums[0] / self._judged) if self._judged else None

    def other_errors(self) -> dict[str, float]:
        if not self._judged:
            return {}
        _, absolute, covered = (self._sums / self._judged).tolist()
        return {"absolute_error": absolute, "interval_coverage": covered}


TRUTHS: dict[str, type[ClassTruth | NumericTruth]] = {"classification": ClassTruth, "regression": NumericTruth}
