"""What one field holds in a sample of events."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from labelsieve.streams.decoding.objects import FieldPath, as_object
from labelsieve.streams.values import Floats, as_numbers, as_tags

FEWEST_EVENTS = 20
"""Fewer values than this say nothing about repeats or trends."""
PROBES = 200
"""Values that the slower tests look at."""


@dataclass(frozen=True)
class Observed:
    """The field's value in each event, or None."""

    path: FieldPath
    sample: Sequence[Any]
    """In arrival order."""
    labelled: Sequence[Any]
    in_list: bool = False
    """It is a member of listed objects, so its value has an item for each of them."""
    schema: Any = None
    """Kafka Connect's, where the events bring one."""

    def only(self, wanted: Callable[[Any], bool]) -> Observed:
        sample, labelled = ([each if wanted(each) else None for each in part] for part in (self.sample, self.labelled))
        return replace(self, sample=sample, labelled=labelled)

    @cached_property
    def present(self) -> list[Any]:
        """The values to judge by: the sample's, with those of labelled events only where it has few."""
        values = [value for value in self.sample if value is not None]
        return values if len(values) >= FEWEST_EVENTS else values + self.labelled_present

    @cached_property
    def labelled_present(self) -> list[Any]:
        return [value for value in self.labelled if value is not None]

    @cached_property
    def probes(self) -> list[Any]:
        return self.present[:: len(self.present) // PROBES + 1]

    @cached_property
    def holds_objects(self) -> bool:
        return not {int, float}.issuperset(map(type, self.probes)) and any(map(as_object, self.probes))

    @cached_property
    def numbers(self) -> Floats:
        return as_numbers(self.sample)

    @cached_property
    def tags(self) -> Counter[str]:
        return count_tags(self.present)

    @cached_property
    def repeated_share(self) -> float:
        """How often a value has been seen before. Copies of one event count as few, so a flood changes no kind."""
        counts = np.array(sorted(self.tags.values()))
        if len(counts) > FEWEST_EVENTS:
            counts[-1] = counts[-2]
        return 1 - len(counts) / int(counts.sum()) if len(counts) else 0.0


def count_tags(values: Sequence[Any]) -> Counter[str]:
    if not {str, int}.issuperset(map(type, values)):
        return Counter(chain.from_iterable(map(as_tags, values)))
    counts: Counter[str] = Counter()
    for value, count in Counter(values).items():
        for tag in as_tags(value):
            counts[tag] += count
    return counts


def trend_of(numbers: Floats) -> float:
    """From 0 to 1: how steadily the values move one way with arrival."""
    steps = np.sign(numbers[1:] - numbers[:-1])
    moves = int(np.count_nonzero(steps))
    if moves < FEWEST_EVENTS:
        return 0.0
    # Long strides see through partitions that are interleaved, and single steps through those read in turn.
    lag = len(numbers) // 8
    by_strides = abs(float(np.sign(numbers[lag:] - numbers[:-lag]).mean()))
    comes_round = len(np.unique(numbers)) < moves / 2  # as the hour of the day does
    return 0.0 if comes_round else max(by_strides, abs(float(steps.sum())) / moves)
