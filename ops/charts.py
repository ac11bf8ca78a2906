"""Lays out line charts. The markup is in templates/parts.html."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from labelsieve.learners.risk.interval import Interval

WIDTH, HEIGHT = 320, 170
"""Of the plotting area, in the drawing's own units."""
_OPENING = 0.1
"""This first part of a chart does not set its height, or the wild figures of a cold start would flatten the rest."""

Point = tuple[float, float | Interval | None]


class Line(NamedTuple):
    name: str
    points: Sequence[Point]
    """An interval is drawn as a band around its estimate. None is left out."""
    look: Literal["first", "second", "reference"] = "first"
    dots: bool = False


class Tick(NamedTuple):
    position: float
    text: str


class Trace(NamedTuple):
    line: Line
    path: list[tuple[float, float]]
    band: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    traces: list[Trace]


class _Axis:
    """Covers zero and the values, and ends at round numbers."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        least, most = min([0, *values]), max([0, *values])
        rough = (most - least or 1) / 5
        power = 10.0 ** math.floor(math.log10(rough))
        self._step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
        self._first = math.floor(least / self._step)
        self._last = max(math.ceil(most / self._step - 1e-9), self._first + 1)
        self._start, self._end = start, end

    def place(self, value: float) -> float:
        share = (value / self._step - self._first) / (self._last - self._first)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self, percent: bool = False) -> list[Tick]:
        values = [number * self._step for number in range(self._first, self._last + 1)]
        return [Tick(self.place(value), f"{100 * value:.6g}%" if percent else _short(value)) for value in values]


def chart(title: str, note: str, x_label: str, lines: Sequence[Line], percent: bool = False) -> Chart:
    known = [(line, points) for line in lines if (points := _intervals(line))]
    xs = [x for _, points in known for x, _ in points]
    opening = min(xs, default=0) + _OPENING * (max(xs, default=0) - min(xs, default=0))
    ys = [bound for line, points in known for x, y in points if x >= opening or line.dots for bound in y]
    across, up = _Axis(xs, 0, WIDTH), _Axis(ys, HEIGHT, 0)
    traces = []
    for line, points in known:
        path, lows, highs = ([(across.place(x), up.place(y[part])) for x, y in points] for part in range(3))
        traces.append(Trace(line, path, lows + highs[::-1] if lows != highs else []))
    return Chart(title, note, x_label, across.ticks(), up.ticks(percent), traces)


def _intervals(line: Line) -> list[tuple[float, Interval]]:
    points = ((x, y if isinstance(y, Interval) else Interval(y, y, y)) for x, y in line.points if y is not None)
    return [(x, y) for x, y in points if all(map(math.isfinite, y))]


def _short(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e15:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"
