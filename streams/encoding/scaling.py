"""Standardises numbers: mean and standard deviation on ordinary columns, unmoved by absurd values and by floods."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from labelsieve.streams.values import Floats

_LARGEST = 1e150
"""Squares of larger numbers overflow."""
_SMALLEST_SCALE = 1e-150
_ABSURD = 1e6
"""A value this many scales from the centre is read as missing."""
_TAIL, _OUTLIER = 100, 1000
"""In units of a column's usual deviation: where a value's weight on the scale stops growing, and where it has none."""
_CONSTANT_LIMIT, _LEAST_LIMIT, _GREATEST_LIMIT = 3.0, 8.0, 60.0
_FEWEST_SENTINELS = 3
_FLOOD_TIGHTNESS = 20
_FEWEST_OUTSIDE_FLOOD = 10


class Scale(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    centre: Annotated[float, msgspec.Meta(ge=-2 * _LARGEST, le=2 * _LARGEST)]
    scale: Annotated[float, msgspec.Meta(ge=_SMALLEST_SCALE)]
    limit: Annotated[float, msgspec.Meta(gt=0, le=_GREATEST_LIMIT)]
    """Standardised values are clipped here, well beyond the tail that the sample showed."""
    varied: float
    """The share of values that differ from the median. Where it is small, the scale rests on a few events."""
    sentinel: float | None = None
    """A value that recurs far from all others, such as -999999. It is a code, not a quantity."""

    def far_from(self, newer: Scale) -> bool:
        if self.sentinel is None and newer.sentinel is not None:
            return True
        if newer.varied < (0.1 if self.varied else 0.02):
            return False
        return not 1 / 3 < newer.scale / self.scale < 3 or abs(newer.centre - self.centre) > 2 * newer.scale


class Standardiser:
    def __init__(self, scales: Sequence[Scale]) -> None:
        self._centres = np.array([scale.centre for scale in scales])
        self._factors = np.array([1 / scale.scale for scale in scales])
        self._limits = np.array([scale.limit for scale in scales], np.float32)
        self._least_limit = self._limits.min(initial=_GREATEST_LIMIT)

    def __call__(self, raw: Floats) -> NDArray[np.float32]:
        """(n, columns). A missing or absurd value becomes 0, the column's centre."""
        with np.errstate(over="ignore", invalid="ignore"):
            centred = raw - self._centres
            centred *= self._factors
            z: NDArray[np.float32] = centred.astype(np.float32)
        if z.size and not np.abs(z).max() <= self._least_limit:
            z[~(np.abs(z) < _ABSURD)] = 0
            np.minimum(z, self._limits, out=z)
            np.maximum(z, -self._limits, out=z)
        return z


def fit_scales(sample: Floats, labelled: Floats) -> list[Scale]:
    """A scale for each column of `sample`, where NaN is a missing value.

    Labelled events are chosen, not drawn, so they count only where the sample says too little.
    """
    sample, labelled = (np.where(np.abs(rows) <= _LARGEST, rows, np.nan) for rows in (sample, labelled))
    outside = _outside_flood(np.concatenate([sample, labelled]))
    columns = np.sort((sample if outside is None else outside).T.copy())
    scales = []
    for column, extra in zip(columns, labelled.T, strict=True):
        values = column[: np.searchsorted(column, np.nan)]
        if len(values) < 30 or values[0] == values[-1]:
            values = np.sort(np.concatenate([values, extra[~np.isnan(extra)]]))
        scales.append(_fit_sorted(values))
    return scales


def _fit_sorted(values: Floats) -> Scale:
    median = float(values[len(values) // 2]) if len(values) else 0.0
    deviations = values - median
    # Distinct deviations, so that neither a run of zeros nor a repeated sentinel such as 999999 sets the unit.
    distinct = np.unique(np.abs(deviations[deviations != 0]))
    if not len(distinct) or (usual := float(distinct[(len(distinct) - 1) * 3 // 4])) < 1e3 * _SMALLEST_SCALE:
        return Scale(median, max(abs(median), 1.0), _CONSTANT_LIMIT, 0.0)
    kept = deviations[np.abs(deviations) <= _OUTLIER * usual] / usual
    weighed = kept.clip(-_TAIL, _TAIL)
    mean, spread = float(weighed.mean()), float(weighed.std())
    limit = min(max(3 * float(np.abs(kept).max()) / spread, _LEAST_LIMIT), _GREATEST_LIMIT)
    far, counts = np.unique(values[np.abs(deviations) > _OUTLIER * usual], return_counts=True)
    sentinel = (
        float(far[counts.argmax()]) if counts.max(initial=0) >= max(_FEWEST_SENTINELS, counts.sum() / 2) else None
    )
    return Scale(median + mean * usual, spread * usual, limit, float(np.count_nonzero(kept)) / len(kept), sentinel)


def _outside_flood(rows: Floats) -> Floats | None:
    """The other rows, if most are near-copies of one event: far tighter than the rest in nearly every column."""
    if len(rows) < 2 * _FEWEST_OUTSIDE_FLOOD or rows.shape[1] < 3:
        return None
    columns = rows[:, :: rows.shape[1] // 64 + 1].T.copy()
    medians = _medians(columns)
    deviations = np.abs(columns - medians)
    usual = _medians(deviations)
    absurd = (deviations > _ABSURD * (np.abs(medians) + usual)) & (np.abs(medians) + usual > 0)
    far = (deviations > _FLOOD_TIGHTNESS * usual) & ~absurd
    varying = np.count_nonzero((deviations > 0).any(axis=1))
    others = far.sum(axis=0) >= max(2, varying / 10)
    # A bad value here and there, or one sentinel row, is not a population.
    if far.any(axis=0).mean() > 0.5 or far[:, others].sum() < 0.5 * far.sum():
        return None
    if len({row.tobytes() for row in rows[others]}) < _FEWEST_OUTSIDE_FLOOD:
        return None
    ranges = np.fmax.reduce(columns[:, others], axis=1) - np.fmin.reduce(columns[:, others], axis=1)
    if np.count_nonzero(ranges > _FLOOD_TIGHTNESS * usual[:, 0]) < 0.8 * varying:
        return None
    return np.concatenate([rows[others], rows[~others][:1]])


def _medians(columns: Floats) -> Floats:
    middles = np.count_nonzero(~np.isnan(columns), axis=1, keepdims=True) // 2
    return np.take_along_axis(np.sort(columns), middles, axis=1)
