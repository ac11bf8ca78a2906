"""Fills the HTML templates. Every value is escaped, and a page can load nothing from elsewhere."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2

from labelsieve.learners.risk.interval import Interval
from labelsieve.ops import charts

_TEMPLATES = Path(__file__).with_name("templates")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
UNKNOWN = "\N{EN DASH}"


def render(template: str, script: str | None = None, **values: object) -> str:
    """`script` names the one script that the page may run."""
    policy, code = _POLICY, ""
    if script:
        code = (_TEMPLATES / script).read_text(encoding="utf-8")
        digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
        policy += f"; connect-src 'self'; script-src 'sha256-{digest}'"
    return _environment().get_template(template).render(policy=policy, script=code, **values)


def number(value: float | None, percent: bool = False) -> str:
    if value is None:
        return UNKNOWN
    if percent:
        return f"{100 * value:.2g}%" if 0 < abs(value) < 0.01 else f"{value:.1%}"
    return f"{value:,.0f}" if isinstance(value, int) or 100 <= abs(value) < 1e12 else f"{value:.3g}"


def _span(interval: Interval | None, percent: bool = False) -> str:
    return f"{number(interval.low, percent)} to {number(interval.high, percent)}" if interval else UNKNOWN


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    units = (86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")
    size, unit = next(((size, unit) for size, unit in units if seconds >= 2 * size), (0.001, "ms"))
    return f"{seconds / size:,.0f} {unit}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "span": _span, "duration": _duration}
    environment.globals = {**environment.globals, "width": charts.WIDTH, "height": charts.HEIGHT, "unknown": UNKNOWN}
    return environment
