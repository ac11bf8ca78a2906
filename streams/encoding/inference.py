"""Finds the fields of a sample of events and a reading for each."""

from collections import Counter, deque
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from labelsieve.streams.decoding.objects import FieldPath, as_object, pairs_of, unpacked
from labelsieve.streams.encoding.fields import AnyField, Ignored, Number, Presence
from labelsieve.streams.encoding.kinds import Plausible, read_field
from labelsieve.streams.encoding.observed import FEWEST_EVENTS, Observed
from labelsieve.streams.encoding.quantities import is_variable_decimal
from labelsieve.streams.encoding.readings import Reading, UnscaledNumber
from labelsieve.streams.encoding.scaling import fit_scales
from labelsieve.streams.encoding.trials import MOST_TRIALS, Trial
from labelsieve.streams.options import EventOptions
from labelsieve.streams.values import as_numbers

MAX_COLUMNS = 20_000
_RARE, _COMMON = 0.002, 0.01
"""Shares of the sample: a field below the first is left out, and one above the second is worth a new encoding."""
_FEWEST_LABELLED, _COMMON_IN_LABELLED = 3, 10


class Inferred(NamedTuple):
    presumed: list[AnyField]
    trials: list[Trial]
    waiting: list[Ignored]
    """For each field that has trials alone: what stands in its place unless one of them succeeds."""

    def fields(self, adopted: Sequence[AnyField] = ()) -> list[AnyField]:
        """In the order of their paths, whatever the order of keys in the events."""
        paths = {field.path for field in adopted}
        found = [*self.presumed, *adopted, *(field for field in self.waiting if field.path not in paths)]
        return _within_columns(sorted(found, key=lambda field: field.path))


def infer_fields(sample: Sequence[Any], labelled: Sequence[Any], options: EventOptions) -> Inferred:
    found: dict[FieldPath, Plausible] = {}
    left_out: list[Reading] = []
    objects = deque([Observed((), sample, labelled)])
    # Outer fields come first, so that a map with endless keys cannot crowd them out.
    allowance = options.max_fields
    while objects:
        parent = objects.popleft()
        holders = [list(map(as_object, part)) for part in (parent.sample, parent.labelled)]
        keys, rare = _frequent_keys(holders[0], holders[1], allowance)
        allowance -= len(keys)
        if rare:
            why = f"{rare:,} other keys, each too rare to learn from"
            left_out.append(Ignored(path=(*parent.path, "*"), why=why, certain=False))
        in_list, schemas = any(map(_is_listed, parent.probes)), _schemas(parent, holders)
        for key in keys:
            path = (*parent.path, key)
            is_schema = key == "schema" and "payload" in schemas
            if why := _exclusion(".".join(path), options) or "Kafka Connect's schema of the payload" * is_schema:
                left_out.append(Ignored(path=path, why=why))
                continue
            values = ([holder.get(key) for holder in part] for part in holders)
            observed = Observed(path, next(values), next(values), in_list, schemas.get(key))
            found[path] = _read(observed, options)
            if observed.holds_objects and not any(map(is_variable_decimal, observed.probes)):
                if len(path) < options.max_depth:
                    objects.append(observed)
                else:
                    left_out.append(Ignored(path=(*path, "*"), why="nested deeper than events.max_depth"))
    presumed = _scaled([*chain.from_iterable(each.presumed for each in found.values()), *left_out])
    unread = {path: each for path, each in found.items() if each.trials and not each.presumed}
    trials = [trial for each in (unread | found).values() for trial in each.trials][:MOST_TRIALS]
    tried = {trial.probe.path for trial in trials}
    return Inferred(presumed, trials, [_waiting(path, each, path in tried) for path, each in unread.items()])


def _waiting(path: FieldPath, plausible: Plausible, is_tried: bool) -> Ignored:
    names = " or ".join(dict.fromkeys(trial.name for trial in plausible.trials))
    fate = f"It is read as {names} once labels depend on that" if is_tried else "Too many others are tried before it"
    certain = plausible.trials[0].observed.repeated_share < 0.02
    return Ignored(path=path, why=f"{plausible.doubt}. {fate}", certain=certain, by_trial=is_tried)


def _is_listed(value: Any) -> bool:
    value = unpacked(value) if type(value) is str else value
    return type(value) is list and bool(value) and not pairs_of(value)


def _schemas(parent: Observed, holders: list[list[dict[str, Any]]]) -> dict[str, Any]:
    """By key, what Kafka Connect's schema says of the members: the parent's own, or the newest in an envelope."""
    if type(members := as_object(parent.schema).get("fields")) is list:
        return {str(each.get("field")): each for each in members if type(each) is dict}
    newest = next(filter(None, chain(*map(reversed, holders))), {})
    is_envelope = "payload" in newest and as_object(newest.get("schema")).get("type") == "struct"
    return {"payload": newest["schema"]} if is_envelope else {}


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


def _read(observed: Observed, options: EventOptions) -> Plausible:
    plausible = read_field(observed, options)
    if not (plausible.presumed or plausible.trials or observed.holds_objects):
        return Plausible([Ignored(path=observed.path, why="never has a value", certain=False)])
    common = (
        len(observed.present) >= max(5, _COMMON * len(observed.sample))
        or len(observed.labelled_present) >= _COMMON_IN_LABELLED
    )
    return plausible._replace(presumed=[replace(reading, common=common) for reading in plausible.presumed])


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
