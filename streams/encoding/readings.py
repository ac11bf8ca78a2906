"""Makes each kind of reading of a field, from the values that it has in a sample."""

import math
from collections import Counter
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from labelsieve.streams.encoding import fields
from labelsieve.streams.encoding.boilerplate import find_passages
from labelsieve.streams.encoding.fields import AnyField, texts_to_read
from labelsieve.streams.encoding.meaning import Meaning
from labelsieve.streams.encoding.observed import PROBES, Observed, count_tags
from labelsieve.streams.encoding.scaling import Scale, fit_scales
from labelsieve.streams.encoding.sentences import sentence_model
from labelsieve.streams.options import EventOptions
from labelsieve.streams.values import as_matrix, as_vector

MOST_ONE_HOT = 64
_SHORTEST_EMBEDDING = 32
_SPELLING_WEIGHT = 0.6
_MOST_FOR_SCALES = 1000
_UNSCALED = [Scale(0.0, 1.0, 1.0, 0.0)]


class UnscaledNumber(msgspec.Struct, frozen=True):
    """A field to read as a number. All such fields are scaled together, since a flood shows only across them."""

    observed: Observed
    why: str
    certain: bool
    common: bool = True


Reading = AnyField | UnscaledNumber


def number(observed: Observed, why: str, certain: bool = True) -> list[Reading]:
    readings: list[Reading] = [UnscaledNumber(observed, why, certain)]
    missing = int(np.count_nonzero(~np.isfinite(observed.numbers))) / max(len(observed.sample), 1)
    if missing > 0.02:
        why = f"no number in {missing:.0%} of events"
        readings.append(
            fields.Presence(path=observed.path, why=why, certain=0.1 < missing < 0.9, marks_missing=missing < 0.5)
        )
    return readings


def measured(kind: type[fields.Quantity | fields.Decimal | fields.Summary], observed: Observed, **given: Any) -> Any:
    """A reading of this kind, with the scales that fit its numbers."""
    field = kind(path=observed.path, scales=_UNSCALED, **given)
    sample = observed.present[:: len(observed.present) // _MOST_FOR_SCALES + 1]
    return replace(field, scales=fit_scales(field.read(sample), field.read(observed.labelled_present[:PROBES])))


def category(observed: Observed, why: str) -> AnyField:
    counts, labelled = observed.tags, count_tags(observed.labelled_present)
    ranked = [value for value, _ in (counts + labelled).most_common()]
    beyond = sum(counts[value] for value in ranked[MOST_ONE_HOT:]) / max(counts.total(), 1)
    why = f"{why}: {len(ranked):,} distinct"
    if beyond > 0.02:
        return fields.HashedCategory(path=observed.path, why=why, certain=beyond > 0.05)
    often = max(3, 0.01 * len(observed.sample))
    weighty = [value for value in ranked[:MOST_ONE_HOT] if counts[value] >= often or labelled[value] >= 5]
    values = list(dict.fromkeys([*weighty, *ranked[: 2 * MOST_ONE_HOT]]))
    return fields.Category(path=observed.path, why=why, values=values, weighty=len(weighty))


def hashed_text(observed: Observed, why: str, certain: bool = True, with_meaning: bool = True) -> fields.Text:
    passages = tuple(find_passages(texts_to_read(observed.probes)))
    if passages:
        why += f", less {sum(len(passage.text) for passage in passages):,} characters that many share"
    meaning = Meaning.of(texts_to_read(observed.probes, passages)) if with_meaning else None
    why += ": hashed, with English word vectors" if meaning else ": hashed"
    return fields.Text(
        path=observed.path, why=why, certain=certain, passages=passages, numbers=True, whole=True, meaning=meaning
    )


def text(observed: Observed, why: str, options: EventOptions, certain: bool = True) -> list[Reading]:
    hashed = hashed_text(observed, why, certain, with_meaning=options.text_model is None)
    if options.text_model is None:
        return [hashed]
    rows = sentence_model(options.text_model).embed(texts_to_read(observed.present, hashed.passages))
    embedded = fields.Sentence(
        path=observed.path,
        why=hashed.why.replace(": hashed", ": embedded"),
        certain=certain,
        scales=_shared_scale(fit_scales(rows, rows[:0])),
        directional=True,
        model=options.text_model,
        passages=hashed.passages,
        whole=True,
    )
    # A sentence model keeps the meaning and drops the spelling: digits, codes and signs, which often give a class away.
    return [embedded, replace(hashed, length=_SPELLING_WEIGHT)]


def vector(observed: Observed, why: str, options: EventOptions) -> AnyField:
    path = observed.path
    lengths = Counter(len(each) for each in map(as_vector, observed.probes) if each is not None and len(each))
    if not lengths or (length := lengths.most_common(1)[0][0]) > options.max_vector_length:
        return fields.Ignored(path=path, why="no vector within events.max_vector_length")
    rows = as_matrix(observed.present[:: len(observed.present) // _MOST_FOR_SCALES + 1], length)
    scales = fit_scales(rows, as_matrix(observed.labelled_present[:PROBES], length))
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
