"""Gives each label the one form in which it is stored and compared."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labelsieve.service.settings import Settings
from labelsieve.streams.decoding.class_labels import ClassNames
from labelsieve.streams.decoding.numeric_labels import numeric_label
from labelsieve.streams.messages import Value


def label_reader(settings: Settings, known: Sequence[Value] = ()) -> Callable[[Any], Value]:
    """The reader raises BadMessageError for a label that does not fit the task or the `known` labels."""
    if settings.task == "classification":
        return ClassNames(settings.class_rules, map(str, known)).resolve
    width = np.size(known[0]) if known else None

    def read(label: object) -> Value:
        nonlocal width
        y = numeric_label(label, width)
        width = len(y)
        return y[0] if width == 1 else list(y)

    return read
