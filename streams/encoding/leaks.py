"""Finds a field that gives the label away: one that is probably filled in after the outcome is known."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.decoding.objects import nested
from labelsieve.streams.encoding.fields import AnyField
from labelsieve.streams.messages import Value
from labelsieve.streams.values import as_numbers, as_text, as_token

_MOST_LABELS, _MOST_TEXT = 500, 1000
_FEWEST_TO_EXPLAIN, _MOST_UNEXPLAINED = 8, 0.02
"""Of the mistakes that always saying the commonest class makes."""
_LEAST_RANK_CORRELATION, _FEWEST_NUMBERS = 0.999, 20


def leaking_fields(fields: Sequence[AnyField], events: Sequence[Event], labels: Sequence[Value]) -> list[str]:
    """Those that spell the label in their own way. One that merely decides it, as by a threshold, is no leak."""
    step = len(labels) // _MOST_LABELS + 1
    events, labels = events[::step], labels[::step]
    paths = dict.fromkeys(field.path for field in fields if field.width or field.by_trial)
    leaks = _spells_class if labels and isinstance(labels[0], str) else _follows_number
    return [".".join(path) for path in paths if labels and leaks([nested(event, path) for event in events], labels)]


def _spells_class(values: list[Any], labels: Sequence[Any]) -> bool:
    classes = Counter(labels)
    if (to_explain := len(labels) - max(classes.values())) < _FEWEST_TO_EXPLAIN:
        return False
    for spellings in _spellings(values, list(classes)):
        groups: dict[Hashable, Counter[str]] = defaultdict(Counter)
        if len(set(spellings)) <= 2 * len(classes):
            for spelling, label in zip(spellings, labels, strict=True):
                groups[spelling][label] += 1
            if len(labels) - sum(max(each.values()) for each in groups.values()) <= _MOST_UNEXPLAINED * to_explain:
                return True
    return False


def _spellings(values: list[Any], classes: list[str]) -> Iterator[Sequence[Hashable]]:
    """The value, whether there is one, and the first class that it names."""
    yield list(map(as_token, values))
    yield [value is None for value in values]
    if str in map(type, values):
        names = re.compile(rf"(?i)(?<![^\W_])({'|'.join(map(re.escape, sorted(classes, reverse=True)))})(?![^\W_])")
        yield [(found := names.search(as_text(value)[:_MOST_TEXT])) and found[0].casefold() for value in values]


def _follows_number(values: list[Any], labels: Sequence[Any]) -> bool:
    numbers = as_numbers(values)
    known = np.isfinite(numbers)
    if len(np.unique(numbers[known])) < _FEWEST_NUMBERS:
        return False
    columns = (numbers[known], *np.array(labels).reshape(len(labels), -1)[known].T)
    with np.errstate(invalid="ignore"):
        correlations = np.corrcoef([np.sort(each).searchsorted(each) for each in columns])[0, 1:]
    return bool((np.abs(correlations) > _LEAST_RANK_CORRELATION).any())
