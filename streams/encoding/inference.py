"""Finds the fields of a sample of events and a reading for each."""

from collections import Counter, deque
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from labelsieve.streams.encoding.fields import AnyField, Ignored, Number, Presence
from labelsieve.streams.encoding.kinds import FEWEST_EVENTS, Observed, Reading, UnscaledNumber, read_field
from labelsieve.streams.encoding.scaling import fit_scales
from labelsieve.streams.options import EventOptions
from labelsieve.streams.values import as_numbers

MAX_COLUMNS = 20_000
_RARE, _COMMON = 0.002, 0.01
"""Shares of the sample: a field below the first is left out, and one above the second is worth a new encoding."""
_FEWEST_LABELLED, _COMMON_IN_LABELLED = 3, 10


def infer_fields(sample: Sequence[Any], labelled: Sequence[Any], options: EventOptions) -> list[AnyField]:
    """In the order of their paths, whatever the order of keys in the events."""
    readings: list[Reading] = []
    objects = deque([Observed((), sample, labelled)])
    # Outer fields come first, so that a map with endless keys cannot crowd them out.
    allowance = options.max_fields
    while objects:
        parent = objects.popleft()
        holders = [
            [value if type(value) is dict else {} for value in part] for part in (parent.sample, parent.labelled)
        ]
        keys, left_out = _frequent_keys(holders[0], holders[1], allowance)
        allowance -= len(keys)
        if left_out:
            too_rare = f"{left_out:,} other keys, each too rare to learn from"
            readings.append(Ignored(path=(*parent.path, "*"), why=too_rare, certain=False))
        for key in keys:
            path = (*parent.path, key)
            if why := _exclusion(".".join(path), options):
                readings.append(Ignored(path=path, why=why))
                continue
            observed = Observed(path, *([holder.get(key) for holder in part] for part in holders))
            readings += _read(observed, options)
            if observed.holds_objects and len(path) < options.max_depth:
                objects.append(observed)
    return _within_columns(sorted(_scaled(readings), key=lambda field: field.path))


def _frequent_keys(sample: Sequence[Any], labelled: Sequence[Any], most: int) -> tuple[list[str], int]:
    """The keys to read, and how many others there are."""
    in_sample, in_labelled = Counter(chain.from_iterable(sample)), Counter(chain.from_iterable(labelled))
    # A key seen once may be an identifier. In a tiny sample there is no telling.
    fewest = max(2, _RARE * len(sample)) if len(sample) > 1 else 1
    fewest_labelled = _FEWEST_LABELLED if max(len(sample), len(labelled)) >= FEWEST_EVENTS else 1
    seen = in_sample + in_labelled
    keys = [key for key in seen if in_sample[key] >= fewest or in_labelled[key] >= fewest_labelled]
    keys = sorted(keys, key=lambda key: (-seen[key], key))[:most]
    return keys, len(seen) - len(keys)


def _read(observed: Observed, options: EventOptions) -> list[Reading]:
    readings = read_field(observed, options)
    if not readings and not observed.holds_objects:
        return [Ignored(path=observed.path, why="never has a value", certain=False)]
    common = (
        len(observed.present) >= max(5, _COMMON * len(observed.sample))
        or len(observed.labelled_present) >= _COMMON_IN_LABELLED
    )
    return [replace(reading, common=common) for reading in readings]


def _exclusion(name: str, options: EventOptions) -> str | None:
    if name in ("id", options.id_field):
        return "the event's id"
    if name == "label":
        return "the label"
    if any(name == pattern or fnmatchcase(name, pattern) for pattern in options.ignore):
        return "listed in events.ignore"
    return None


def _scaled(readings: list[Reading]) -> list[AnyField]:
    numbers = [reading.observed for reading in readings if isinstance(reading, UnscaledNumber)]
    scales = iter(
        fit_scales(
            np.array([observed.numbers for observed in numbers]).T,
            np.array([as_numbers(observed.labelled) for observed in numbers]).T,
        )
        if numbers
        else []
    )
    fields = [
        Number(
            path=reading.observed.path,
            why=reading.why,
            certain=reading.certain,
            common=reading.common,
            scale=next(scales),
        )
        if isinstance(reading, UnscaledNumber)
        else reading
        for reading in readings
    ]
    watched = {field.path for field in fields if isinstance(field, Presence)}
    return fields + [
        Presence(path=field.path, why="a code far from all numbers", common=field.common, marks_missing=True)
        for field in fields
        if isinstance(field, Number) and field.scale.sentinel is not None and field.path not in watched
    ]


def _within_columns(fields: list[AnyField]) -> list[AnyField]:
    """Narrow fields are served first, so that a few wide ones cannot crowd out the rest."""
    free = MAX_COLUMNS
    for index, field in sorted(enumerate(fields), key=lambda entry: entry[1].width):
        free -= field.width
        if free < 0:
            fields[index] = Ignored(path=field.path, why=f"past the limit of {MAX_COLUMNS:,} columns", certain=False)
    return fields
