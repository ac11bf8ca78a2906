"""How the page, the report and the terminal write numbers, and what they say the figures mean."""

import math

from labelsieve.learners.risk.interval import Interval

UNKNOWN = "\N{EN DASH}"
QUIZ = "A quiz is a request for a randomly drawn event. Estimates rest on the answers to quizzes."
RISK = "The estimated error is what the metrics call risk. Its 95% interval narrows as quizzes are answered."
REGRET = (
    "Regret is what learning has cost: the error served, less what the current model would make on the same events."
)


def number(value: float | None, percent: bool = False) -> str:
    """Counts are exact. Other numbers have three digits, and an exponent only where that would be mostly zeros."""
    if value is None:
        return UNKNOWN
    if percent:
        return f"{100 * value:.2g}%" if 0 < abs(value) < 0.01 else f"{value:.1%}"
    if isinstance(value, int):
        return f"{value:,}"
    if not 1e-9 <= abs(value) < 1e15:
        return f"{value:.3g}"
    decimals = 2 - math.floor(math.log10(abs(float(f"{value:.3g}"))))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def span(interval: Interval | None, percent: bool = False) -> str:
    return f"{number(interval.low, percent)} to {number(interval.high, percent)}" if interval else UNKNOWN


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    units = (86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")
    size, unit = next(((size, unit) for size, unit in units if seconds >= 2 * size), (0.001, "ms"))
    return f"{seconds / size:,.0f} {unit}"


def counted(count: int, one: str, several: str | None = None) -> str:
    """`several` is needed where an s does not make the plural."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"


LEAK = "If it is known only after the outcome, list it in events.ignore: the error looks far too low with it."
