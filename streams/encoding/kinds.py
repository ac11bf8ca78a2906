"""Decides how to read one field, from the values that it has in a sample."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from labelsieve.streams.encoding import fields
from labelsieve.streams.encoding.boilerplate import find_passages
from labelsieve.streams.encoding.fields import AnyField, FieldPath, texts_to_read
from labelsieve.streams.encoding.meaning import Meaning
from labelsieve.streams.encoding.scaling import Scale, fit_scales
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.encoding.times import as_seconds, fitting_patterns
from labelsieve.streams.options import EventOptions, Kind
from labelsieve.streams.values import Floats, as_matrix, as_numbers, as_tags, as_vector, flattened

FEWEST_EVENTS = 20
"""Fewer values than this say nothing about repeats or trends."""
_MOST_ONE_HOT = 64
_SHORTEST_EMBEDDING = 32
_SPELLING_WEIGHT = 0.6
_PROBES = 200
"""Values that the slower tests look at."""
_DAY, _WEEK = 86_400, 7 * 86_400
_NO_VALUE = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "inf", "-inf", "infinity", "-infinity"}
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid))$|[a-z](Id|ID)$")
_TIME_NAME = re.compile(r"(?i:time|date|epoch|(^|[^a-z])(ts|at|when|created|updated)($|[^a-z]))|[a-z](At|Ts)$")
_LEADING_ZERO = re.compile(r"0[0-9]+")


@dataclass(frozen=True)
class Observed:
    """One field's value in each event, or None."""

    path: FieldPath
    sample: Sequence[Any]
    """In arrival order."""
    labelled: Sequence[Any]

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
        return self.present[:: len(self.present) // _PROBES + 1]

    @cached_property
    def holds_objects(self) -> bool:
        return dict in map(type, self.probes)

    @cached_property
    def numbers(self) -> Floats:
        return as_numbers(self.sample)


class UnscaledNumber(msgspec.Struct, frozen=True):
    """A field to read as a number. All such fields are scaled together, since a flood shows only across them."""

    observed: Observed
    why: str
    certain: bool
    common: bool = True


Reading = AnyField | UnscaledNumber


def read_field(observed: Observed, options: EventOptions) -> list[Reading]:
    """One reading, or several where the values are of mixed kinds."""
    declared = options.kinds.get(".".join(observed.path))
    if declared:
        return _as_declared(observed, declared, options)
    types = Counter(map(type, observed.probes))
    count = len(observed.probes)
    if types[list] > count / 2:
        return _array(observed, options)
    if types[bool] > count / 2:
        return [_category(observed, "true or false")]
    values = observed.probes
    if types[str]:
        values = [value for value in values if type(value) is not str or value.strip().lower() not in _NO_VALUE]
    if not values or types[dict] > 0.9 * count:
        return []
    finite = np.isfinite(as_numbers(values))
    if finite.mean() >= 0.9 or len(set(as_numbers(values)[finite].tolist())) > FEWEST_EVENTS:
        return _numeric(observed, values, float(finite.mean()))
    return _string(observed, values, options)


def _as_declared(observed: Observed, kind: Kind, options: EventOptions) -> list[Reading]:
    why = "declared in events.kinds"
    match kind:
        case "number":
            return _number(observed, why)
        case "category" | "tags":
            return [_category(observed, why)]
        case "timestamp":
            return [_timestamp(observed, why, fitting_patterns(observed.probes) or [None])]
        case "text":
            return _text(observed, why, options)
        case "vector":
            return [_vector(observed, why, options)]


def _numeric(observed: Observed, values: list[Any], numeric_share: float) -> list[Reading]:
    path, numbers = observed.path, observed.numbers[np.isfinite(observed.numbers)]
    trend = _trend(numbers)
    if trend > 0.9 or _TIME_NAME.search(path[-1]):
        if patterns := fitting_patterns(values):
            return [_timestamp(observed, "epoch times", patterns)]
        if trend > 0.9:
            why = "only rises or falls with the stream, like a counter"
            return [fields.Ignored(path=path, why=why, certain=trend > 0.97)]
    if _ID_NAME.search(path[-1]) and np.array_equal(numbers, numbers.round()):
        return [_identifier(observed) or _category(observed, "whole numbers under a name like an id")]
    if sum(type(value) is str and bool(_LEADING_ZERO.fullmatch(value)) for value in values) > 0.02 * len(values):
        return [_identifier(observed) or _category(observed, "codes with leading zeros")]
    readings = _number(observed, "numbers", certain=trend < 0.5 and numeric_share > 0.97)
    if numeric_share < 0.95:
        counts = _count_tags(observed.present)
        words = [word for word, count in counts.most_common() if count > 1 and np.isnan(as_numbers([word])[0])]
        weighty = sum(counts[word] > 0.05 * len(observed.present) for word in words)
        if words:
            why = "words among the numbers"
            readings.append(fields.Category(path=path, why=why, values=words[:_MOST_ONE_HOT], weighty=weighty))
    return readings


def _number(observed: Observed, why: str, certain: bool = True) -> list[Reading]:
    readings: list[Reading] = [UnscaledNumber(observed, why, certain)]
    missing = int(np.count_nonzero(~np.isfinite(observed.numbers))) / max(len(observed.sample), 1)
    if missing > 0.02:
        why = f"no number in {missing:.0%} of events"
        readings.append(
            fields.Presence(path=observed.path, why=why, certain=0.1 < missing < 0.9, marks_missing=missing < 0.5)
        )
    return readings


def _trend(numbers: Floats) -> float:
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


def _timestamp(observed: Observed, why: str, patterns: list[str | None]) -> AnyField:
    path, pattern = observed.path, patterns[0]
    if len(patterns) > 1:
        return fields.Ignored(path=path, why="dates that read both day first and month first", certain=False)
    seconds = np.array([as_seconds(value, pattern) for value in observed.present])
    seconds = seconds[np.isfinite(seconds)]
    span = float(np.ptp(np.quantile(seconds, [0.05, 0.95]))) if len(seconds) else 0.0
    # Within its first turns, the place in a cycle is one more counter.
    if span < 2 * _DAY:
        return fields.Ignored(path=path, why=f"{why}, over less than two days so far", certain=False)
    periods = [period for period in (_DAY, _WEEK) if span >= 2 * period and np.ptp(seconds % period)]
    if (trend := _trend(seconds)) > 0.9:
        why = f"{why}, rising: the place in the day or week"
        return fields.Timestamp(path=path, why=why, certain=trend > 0.97, periods=periods, level=None, pattern=pattern)
    (level,) = fit_scales(seconds[:, None], np.empty((0, 1)))
    why = f"{why}: the time, and its place in the day or week"
    return fields.Timestamp(path=path, why=why, periods=periods, level=level, pattern=pattern)


def _string(observed: Observed, values: list[Any], options: EventOptions) -> list[Reading]:
    strings = [value for value in values if type(value) is str]
    if patterns := fitting_patterns(values):
        return [_timestamp(observed, "dates or times", patterns)]
    if strings and sum(map(_is_packed_vector, strings)) >= 0.9 * len(values):
        return [_vector(observed, "base64 float32", options)]
    repeated = _repeated_share(observed)
    variety = len({*strings, *(value for value in observed.labelled_present if type(value) is str)})
    if not strings or (repeated > 0.5 and variety <= _MOST_ONE_HOT):
        return [_category(observed, "repeating values")]
    # Scripts without spaces have words too.
    wordy = np.mean([len(text.split(maxsplit=2)) > 2 or (len(text) > 8 and not text.isascii()) for text in strings])
    if wordy > 0.5:
        return _text(observed, "varied strings of several words", options, certain=bool(wordy > 0.7 and repeated < 0.3))
    identifier = _identifier(observed)
    if identifier is None:
        return [_category(observed, "repeating values")]
    letters = "".join(text[:200] for text in strings)
    if sum(map(str.isdigit, letters)) > 0.1 * len(letters) or len(set(map(len, strings))) <= 2:
        return [identifier]
    return _text(observed, "varied strings, such as names or addresses", options, certain=False)


def _repeated_share(observed: Observed) -> float:
    """How often a value has been seen before. Copies of one event count as few, so a flood changes no kind."""
    counts = np.array(sorted(_count_tags(observed.present).values()))
    if len(counts) > FEWEST_EVENTS:
        counts[-1] = counts[-2]
    return 1 - len(counts) / int(counts.sum()) if len(counts) else 0.0


def _identifier(observed: Observed) -> fields.Ignored | None:
    repeated = _repeated_share(observed)
    if len(observed.present) < FEWEST_EVENTS or repeated > 0.1:
        return None
    why = "nearly every value is new, like an identifier"
    return fields.Ignored(path=observed.path, why=why, certain=repeated < 0.02)


def _count_tags(values: Sequence[Any]) -> Counter[str]:
    if set(map(type, values)) != {str}:
        return Counter(chain.from_iterable(map(as_tags, values)))
    counts: Counter[str] = Counter()
    for value, count in Counter(values).items():
        counts.update(dict.fromkeys(as_tags(value), count))
    return counts


def _category(observed: Observed, why: str) -> AnyField:
    counts, labelled = _count_tags(observed.present), _count_tags(observed.labelled_present)
    ranked = [value for value, _ in (counts + labelled).most_common()]
    beyond = sum(counts[value] for value in ranked[_MOST_ONE_HOT:]) / max(counts.total(), 1)
    why = f"{why}: {len(ranked):,} distinct"
    if beyond > 0.02:
        return fields.HashedCategory(path=observed.path, why=why, certain=beyond > 0.05)
    often = max(3, 0.01 * len(observed.sample))
    weighty = [value for value in ranked[:_MOST_ONE_HOT] if counts[value] >= often or labelled[value] >= 5]
    values = list(dict.fromkeys([*weighty, *ranked[: 2 * _MOST_ONE_HOT]]))
    return fields.Category(path=observed.path, why=why, values=values, weighty=len(weighty))


def _text(observed: Observed, why: str, options: EventOptions, certain: bool = True) -> list[Reading]:
    passages = tuple(find_passages(texts_to_read(observed.probes)))
    if passages:
        why += f", less {sum(len(passage.text) for passage in passages):,} characters that many share"
    hashed = fields.Text(
        path=observed.path, why=f"{why}: hashed", certain=certain, passages=passages, numbers=True, whole=True
    )
    if options.text_model is None:
        meaning = Meaning.of(texts_to_read(observed.probes, passages))
        why = f"{hashed.why}, with English word vectors" if meaning else hashed.why
        return [msgspec.structs.replace(hashed, why=why, meaning=meaning)]
    rows = sentence_model(options.text_model).embed(texts_to_read(observed.present, passages))
    embedded = fields.Sentence(
        path=observed.path,
        why=f"{why}: embedded",
        certain=certain,
        scales=_shared_scale(fit_scales(rows, rows[:0])),
        directional=True,
        model=options.text_model,
        passages=passages,
        whole=True,
    )
    # A sentence model keeps the meaning and drops the spelling: digits, codes and signs, which often give a class away.
    return [embedded, msgspec.structs.replace(hashed, length=_SPELLING_WEIGHT)]


def _array(observed: Observed, options: EventOptions) -> list[Reading]:
    arrays = [flattened(value) for value in observed.probes if type(value) is list and value]
    items = [item for array in arrays for item in array[:8] if item is not None]
    if items and np.isfinite(as_numbers(items)).mean() >= 0.9:
        ((_, count),) = Counter(map(len, arrays)).most_common(1)
        if count >= 0.8 * len(arrays) or any(type(item) is float for item in items):
            return [_vector(observed, "arrays of numbers", options)]
    if items and np.mean([type(item) is str and len(item.split(maxsplit=3)) > 3 for item in items]) > 0.5:
        return _text(observed, "lists of sentences", options)
    return [_identifier(observed) or _category(observed, "lists of tags")]


def _is_packed_vector(text: str) -> bool:
    """Random bytes, such as a key or a digest, give floats of wildly different sizes."""
    vector = as_vector(text)
    if vector is None or len(vector) < 8:
        return False
    sizes = np.abs(vector)
    return bool(np.mean((sizes == 0) | ((sizes > 1e-9) & (sizes < 1e9))) > 0.95)


def _vector(observed: Observed, why: str, options: EventOptions) -> AnyField:
    path = observed.path
    lengths = Counter(len(vector) for vector in map(as_vector, observed.probes) if vector is not None and len(vector))
    if not lengths or (length := lengths.most_common(1)[0][0]) > options.max_vector_length:
        return fields.Ignored(path=path, why="no vector within events.max_vector_length")
    rows = as_matrix(observed.present[:: len(observed.present) // 1000 + 1], length)
    scales = fit_scales(rows, as_matrix(observed.labelled_present[:_PROBES], length))
    why = f"{why}, of length {length:,}"
    certain = lengths[length] > 0.6 * lengths.total()
    spreads = [scale.scale for scale in scales if scale.varied]
    unevenness = max(spreads) / np.median(spreads) if spreads else 1
    if length < _SHORTEST_EMBEDDING or unevenness > 20:
        certain = certain and bool(length < _SHORTEST_EMBEDDING or unevenness > 60)
        return fields.Numbers(path=path, why=f"{why}: each position has its own scale", certain=certain, scales=scales)
    with np.errstate(over="ignore"):
        norms = np.sort(np.linalg.norm(rows, axis=1))
    norms = norms[np.isfinite(norms)]
    return fields.Embedding(
        path=path,
        why=why,
        certain=certain and bool(unevenness < 7),
        scales=_shared_scale(scales),
        directional=bool(len(norms) and norms[len(norms) // 10] > 0.98 * norms[len(norms) * 9 // 10]),
    )


def _shared_scale(scales: list[Scale]) -> list[Scale]:
    """One scale for all positions, which gives the centred vectors unit length on average."""
    length = math.hypot(*(scale.scale for scale in scales if scale.varied))
    length = length or math.hypot(*(scale.centre for scale in scales))
    varied = max(scale.varied for scale in scales)
    return [Scale(scale.centre, length if length > 1e-100 else 1.0, 2.0, varied) for scale in scales]
