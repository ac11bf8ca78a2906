"""Gives a field every plausible reading. Its look decides only which are used before labels have spoken."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from labelsieve.streams.decoding.objects import as_object
from labelsieve.streams.encoding import fields, readings
from labelsieve.streams.encoding.hashing import CODE_COLUMNS
from labelsieve.streams.encoding.observed import FEWEST_EVENTS, Observed, count_tags, trend_of
from labelsieve.streams.encoding.quantities import as_decimal, count_numbers, is_quantity, is_variable_decimal
from labelsieve.streams.encoding.readings import MOST_ONE_HOT, Reading, category, measured
from labelsieve.streams.encoding.scaling import fit_scales
from labelsieve.streams.encoding.times import DAY_FIRST, MONTH_FIRST, as_seconds, fitting_orders
from labelsieve.streams.encoding.trials import Trial
from labelsieve.streams.options import EventOptions, Kind
from labelsieve.streams.values import as_number, as_numbers, as_text, as_vector, flattened

_NEARLY_ALL = 0.9
_DAY, _WEEK = 86_400, 7 * 86_400
_FEW_CODES = 8
"""A number with no more values than this tells them apart as it is."""
_RISING_LIMIT = 2.0
"""In deviations. A later value of a counter counts as the latest that the sample has."""
_NO_VALUE = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "infinity", "-infinity"}
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid))$|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i:time|date|epoch|(^|[^a-z])(ts|at|when|created|updated)($|[^a-z]))|[a-z](At|Ts)$")
_LEADING_ZERO = re.compile(r"0[0-9]+")
_PLACES = {0: "first", 1: "second", 2: "third", -1: "last"}
_ORDERS = {DAY_FIRST: ", day first", MONTH_FIRST: ", month first", None: ""}


class Plausible(NamedTuple):
    presumed: Sequence[Reading] = ()
    trials: Sequence[Trial] = ()
    doubt: str = ""
    """Why nothing is presumed."""

    def beside(self, other: Plausible) -> Plausible:
        return Plausible([*self.presumed, *other.presumed], [*self.trials, *other.trials], self.doubt or other.doubt)


def read_field(observed: Observed, options: EventOptions) -> Plausible:
    """Where the values are of mixed kinds, each kind gets its readings."""
    if declared := options.kinds.get(".".join(observed.path)):
        return _as_declared(observed, declared, options)
    if (digits := _decimal_digits(observed)) is not None:
        return Plausible([measured(fields.Decimal, observed, why="Kafka Connect's decimals", digits=digits)])
    if observed.holds_objects:
        observed = observed.only(lambda value: value not in ({}, []) and not as_object(value))
    types, count = Counter(map(type, observed.probes)), len(observed.probes)
    if types[list] > count / 2:
        return _array(observed, options)
    if types[bool] > count / 2:
        return Plausible([category(observed, "true or false")])
    values = [value for value in observed.probes if _has_content(value)]
    numbers = as_numbers(values)
    is_number = np.isfinite(numbers)
    if not values or (is_number.mean() < _NEARLY_ALL and len(set(numbers[is_number].tolist())) <= FEWEST_EVENTS):
        return _strings(observed, options) if values else Plausible()
    if is_number.mean() > 0.95:
        return _numeric(observed, values, certain=bool(is_number.mean() > 0.97))
    if np.mean(is_number | list(map(is_quantity, values))) >= _NEARLY_ALL:
        return _strings(observed, options)
    words = _strings(observed.only(lambda value: _has_content(value) and math.isnan(as_number(value))), options)
    return _numeric(observed, values, certain=False).beside(words)


def _has_content(value: Any) -> bool:
    return value.strip().lower() not in _NO_VALUE if type(value) is str else value not in (None, {}, [])


def _as_declared(observed: Observed, kind: Kind, options: EventOptions) -> Plausible:
    why = "declared in events.kinds"
    match kind:
        case "number" if observed.in_list:
            return Plausible([measured(fields.Summary, observed, why=why)])
        case "number" if any(is_quantity(value) and math.isnan(as_number(value)) for value in observed.probes):
            return Plausible([measured(fields.Quantity, observed, why=why)])
        case "number":
            return Plausible(readings.number(observed, why))
        case "category" | "tags":
            return Plausible([category(observed, why)])
        case "timestamp" if orders := fitting_orders(observed.probes):
            return _times(observed, why, orders)
        case "timestamp":
            return Plausible([fields.Ignored(path=observed.path, why=f"{why}, but its values are not times")])
        case "text":
            return Plausible(readings.text(observed, why, options))
        case "vector":
            return Plausible([readings.vector(observed, why, options)])


def _decimal_digits(observed: Observed) -> int | None:
    if any(map(is_variable_decimal, observed.probes)):
        return 0
    schema = as_object(observed.schema)
    if schema.get("name") != "org.apache.kafka.connect.data.Decimal" or observed.in_list:
        return None
    digits = as_number(as_object(schema.get("parameters")).get("scale"))
    return int(digits) if abs(digits) < 100 else 0


def _numeric(observed: Observed, values: list[Any], certain: bool) -> Plausible:
    name, numbers = observed.path[-1], observed.numbers[np.isfinite(observed.numbers)]
    trend, are_times = trend_of(numbers), bool(fitting_orders(values))
    if are_times and (trend > _NEARLY_ALL or _TIME_NAME.search(name)):
        return _times(observed, "epoch times", [None])
    if trend > _NEARLY_ALL:
        counter = measured(fields.Quantity, observed, why="numbers that rise or fall with the stream")
        counter = replace(counter, scales=[replace(counter.scales[0], limit=_RISING_LIMIT)])
        trial = Trial("a number", observed, counter, asks="in the stream")
        return Plausible(trials=[trial], doubt="only rises or falls with the stream, like a counter")
    are_whole = np.array_equal(numbers, numbers.round())
    zeros = sum(type(value) is str and bool(_LEADING_ZERO.fullmatch(value)) for value in values)
    if zeros > 0.02 * len(values) or (are_whole and _ID_NAME.search(name)):
        return _codes(observed, "codes with leading zeros" if zeros else "whole numbers under a name like an id")
    trials = []
    if are_times:
        cycles = fields.Timestamp(
            path=observed.path, why="epoch times", periods=[_DAY, _WEEK], level=None, pattern=None
        )
        trials.append(Trial("a time", observed, cycles))
    elif are_whole and _FEW_CODES < len(np.unique(numbers)) < len(numbers) / 2:
        trials.append(_category_trial(observed, "whole numbers that are codes")._replace(asks="beyond order"))
    return Plausible(readings.number(observed, "numbers", certain and trend < 0.5), trials)


def _times(observed: Observed, why: str, orders: list[str | None]) -> Plausible:
    if len(orders) == 1:
        return _times_in_order(observed, why + _ORDERS[orders[0]], orders[0])
    doubt = "dates that read both day first and month first"
    either = [_times_in_order(observed, f"{doubt}, taken{_ORDERS[order][1:]}", order) for order in orders]
    presumed = [field for each in either for field in each.presumed if isinstance(field, fields.Timestamp)]
    trials = [Trial("a time", observed, field) for field in presumed] + [*either[0].trials, *either[1].trials]
    if not any(_DAY in field.periods for field in presumed):
        return Plausible(trials=trials, doubt=doubt)
    why = f"{doubt}: the place in the day alone"
    return Plausible([fields.TimeOfDay(path=observed.path, why=why, periods=[_DAY], level=None, pattern=None)], trials)


def _times_in_order(observed: Observed, why: str, order: str | None) -> Plausible:
    seconds = np.array([as_seconds(value, order) for value in observed.present])
    seconds = seconds[np.isfinite(seconds)]
    span, trend = float(np.ptp(np.quantile(seconds, [0.05, 0.95]))), trend_of(seconds)
    periods = [each for each in ([_DAY, _WEEK] if span >= 2 * _WEEK else [_DAY]) if np.ptp(seconds % each)]
    make = partial(fields.Timestamp, path=observed.path, pattern=order)
    if trend > _NEARLY_ALL:
        reading = f"{why}, rising: the place in the day or week"
        time = make(why=reading, certain=trend > 0.97, periods=periods or [_WEEK], level=None)
    else:
        (level,) = fit_scales(seconds[:, None], np.empty((0, 1)))
        time = make(why=f"{why}: the time, and its place in the day or week", periods=periods, level=level)
    if span >= 2 * _DAY:
        return Plausible([time])
    # Within its first turns, the place in a cycle is one more counter.
    trial = Trial("a time", observed, time, asks="in the stream" if trend > _NEARLY_ALL else "anything")
    return Plausible(trials=[trial], doubt=f"{why}, over less than two days so far")


def _strings(observed: Observed, options: EventOptions) -> Plausible:
    values = [value for value in observed.probes if _has_content(value)]
    if not values:
        return Plausible()
    if orders := fitting_orders(values):
        return _times(observed, "dates or times", orders)
    if np.mean([type(value) is str and _is_packed_vector(value) for value in values]) >= _NEARLY_ALL:
        return Plausible([readings.vector(observed, "vectors in strings", options)])
    variety = len({value for value in (*values, *observed.labelled_present) if type(value) is str})
    if observed.repeated_share > 0.5 and variety <= MOST_ONE_HOT:
        return _codes(observed, "repeating values")
    if np.mean([is_quantity(value) or type(value) in (int, float) for value in values]) >= _NEARLY_ALL:
        quantity = measured(fields.Quantity, observed, why="numbers with a unit")
        unit = fields.Unit(path=observed.path, why="what stands beside the number")
        return Plausible([quantity], [Trial("a category", observed, unit)])
    # Scripts without spaces have words too.
    wordy = np.mean([len(text.split(maxsplit=1)) > 1 or not text.isascii() for text in map(as_text, values)])
    if wordy <= 0.5:
        return _codes(observed, "repeating values")
    certain = bool(wordy > 0.7 and (observed.repeated_share < 0.3 or variety > 1.5 * MOST_ONE_HOT))
    text = readings.text(observed, "varied strings of several words", options, certain)
    return Plausible(text, _number_trials(observed, "anything"))


def _codes(observed: Observed, why: str) -> Plausible:
    """Values that may each be a category, may resemble each other in a way that matters, or may mean nothing."""
    repeat = observed.repeated_share > 0.5 or len(observed.present) < FEWEST_EVENTS
    if repeat and len(observed.tags) <= MOST_ONE_HOT:
        return Plausible([category(observed, why)])
    asks: Literal["anything", "across values"] = "across values" if repeat else "anything"
    words = fields.Text(path=observed.path, why="", numbers=True, whole=True)
    trials = [Trial("text", observed, words, partial(readings.hashed_text, observed, "varied strings"), asks)]
    trials += _number_trials(observed, asks)
    if np.mean([type(each) is str and not math.isnan(as_decimal(each, 0)) for each in observed.probes]) > 0.99:
        packed = measured(fields.Decimal, observed, why="base64 decimals, of unknown scale")
        trials.append(Trial("a number", observed, packed, asks=asks))
    if repeat:
        return Plausible([category(observed, why)], trials)
    trials.append(_category_trial(observed, "values that recur"))
    return Plausible(trials=trials, doubt="most values are new, like an identifier")


def _category_trial(observed: Observed, why: str) -> Trial:
    counts = count_tags(observed.labelled_present).most_common(CODE_COLUMNS)
    recurring = fields.Category(path=observed.path, why=why, values=[tag for tag, n in counts if n > 1], weighty=0)
    return Trial("a category", observed, recurring, partial(category, observed, why))


def _number_trials(observed: Observed, asks: Literal["anything", "across values"]) -> list[Trial]:
    """For strings that nearly all hold digits."""
    counts = np.array([count_numbers(as_text(value)) for value in observed.probes])
    if not (fewest := int(np.quantile(counts, 1 - _NEARLY_ALL))):
        return []
    trials = [Trial("digits", observed, fields.Digits(path=observed.path, why="digits as they are spelled"), asks=asks)]
    for place in [*range(min(fewest, 3)), *[-1] * (int(np.quantile(counts, _NEARLY_ALL)) > min(fewest, 3))]:
        number = measured(fields.Quantity, observed, why=f"the {_PLACES[place]} number in it", place=place)
        trials.append(Trial("a number", observed, number, asks=asks))
    return trials


def _array(observed: Observed, options: EventOptions) -> Plausible:
    arrays = [flattened(value) for value in observed.probes if type(value) is list and value]
    items = [item for array in arrays for item in array[:8] if item is not None]
    if not items:
        return Plausible()
    are_amounts = [type(item) is not bool and (is_quantity(item) or math.isfinite(as_number(item))) for item in items]
    if np.mean(are_amounts) < _NEARLY_ALL:
        wordy = np.mean([type(item) is str and len(item.split(maxsplit=3)) > 3 for item in items]) > 0.5
        return Plausible(readings.text(observed, "lists of sentences", options)) if wordy else _codes(observed, "tags")
    ((_, usual),) = Counter(map(len, arrays)).most_common(1)
    if usual >= 0.8 * len(arrays) and not observed.in_list and np.isfinite(as_numbers(items)).mean() >= _NEARLY_ALL:
        return Plausible([readings.vector(observed, "arrays of numbers", options)])
    summary = measured(fields.Summary, observed, why="lists of numbers: their sum, mean, least, greatest and count")
    are_whole = all(as_number(item).is_integer() for item in items)
    if are_whole and (not observed.in_list or _ID_NAME.search(observed.path[-1])):
        return _codes(observed, "tags").beside(Plausible(trials=[Trial("a number", observed, summary)]))
    return Plausible([summary])


def _is_packed_vector(text: str) -> bool:
    """Random bytes, such as a key or a digest, give floats of wildly different sizes."""
    vector = as_vector(text)
    if vector is None or len(vector) < 8:
        return False
    sizes = np.abs(vector)
    return bool(np.mean((sizes == 0) | ((sizes > 1e-9) & (sizes < 1e9))) > 0.95)
