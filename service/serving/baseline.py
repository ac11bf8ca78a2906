"""Reads the predictions of the user's other model out of the events, and compares them with ours."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.service.serving.remarks import Tally, tally_batch
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.pairs import class_pairs, number_pairs
from labelsieve.streams.decoding.class_labels import class_keys
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.event_batch import column
from labelsieve.streams.decoding.numeric_labels import numeric_label
from labelsieve.streams.decoding.objects import lookup
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Value

_FAVOUR = 12.0
"""A disagreement is so many times likelier to be a quiz. Only those can tell the two models apart."""


class Compared(NamedTuple):
    """A batch. The arrays are 0 where either model has no prediction."""

    values: Sequence[Value | None]
    chances: Floats
    """That the baseline is right, by our model."""
    both: Floats
    lead: Floats
    """The baseline's loss less ours, as our model expects it."""
    spread: Floats
    favour: Floats
    tallies: dict[str, Tally]


class Baseline:
    def __init__(self, settings: Settings, field: str) -> None:
        self._field, self._has_classes = field, settings.task == "classification"
        self._key = lru_cache(4096, typed=True)(class_keys(settings.labels))

    def compare(
        self, events: Sequence[Event], served: Predictions, classes: Sequence[str], renamed: Mapping[str, str]
    ) -> Compared:
        field = self._field
        given = [lookup(event, field) for event in events] if "." in field else column(events, field)
        if renamed:
            given = [each if isinstance(each, dict | list) else renamed.get(self._key(each), each) for each in given]
        return self._classes(given, served, classes) if self._has_classes else self._numbers(given, served)

    def _classes(self, given: list[object], served: Predictions, classes: Sequence[str]) -> Compared:
        keys = [None if each is None or isinstance(each, dict | list) else self._key(each) or None for each in given]
        index = {self._key(name): number for number, name in enumerate(classes)}
        said = np.array([-1 if key is None else index.setdefault(key, len(index)) for key in keys])
        ours, both = served.chosen, (said >= 0) & (served.chosen >= 0)
        chances = np.where(ours >= 0, served.chance_of(said), 0.5)
        pairs = class_pairs(np.where(both, said, ours), chances, ours, 1 - served.expected_loss)
        rivals, rival_chances = served.rivals()
        differs = pairs.spread > 0
        rivals = np.where(differs, ours, rivals)
        rival_chances = np.where(differs, 1 - served.expected_loss, rival_chances)
        tallies = tally_batch(list(index), said, chances, rivals, rival_chances)
        return Compared(keys, chances, 1.0 * both, pairs.mean, pairs.spread, np.where(differs, _FAVOUR, 1.0), tallies)

    def _numbers(self, given: list[object], served: Predictions) -> Compared:
        values: list[Value | None] = [None] * len(given)
        for row, each in enumerate(given):
            with suppress(BadMessageError):
                numbers = numeric_label(each, served.outputs.shape[1] or None)
                values[row] = numbers[0] if len(numbers) == 1 else list(numbers)
        pairs = number_pairs(values, served.values, served.expected_loss)
        both = np.array(
            [one is not None and other is not None for one, other in zip(values, served.values, strict=True)]
        )
        favour = (1 + pairs.spread / (served.expected_loss + 1e-300)).clip(max=_FAVOUR)
        return Compared(values, np.zeros(len(given)), 1.0 * both, pairs.mean, pairs.spread, favour, {})
