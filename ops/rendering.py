"""Fills the HTML templates. Every value is escaped, and a page can load nothing from elsewhere."""

import base64
import hashlib
from functools import cache
from pathlib import Path

import jinja2

from labelsieve.ops import charts, wording

_TEMPLATES = Path(__file__).with_name("templates")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"


def render(template: str, script: str | None = None, **values: object) -> str:
    """`script` names the one script that the page may run."""
    policy, code = _POLICY, ""
    if script:
        code = (_TEMPLATES / script).read_text(encoding="utf-8")
        digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
        policy += f"; connect-src 'self'; script-src 'sha256-{digest}'"
    return _environment().get_template(template).render(policy=policy, script=code, **values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        each.__name__: each for each in (wording.number, wording.span, wording.duration, wording.counted)
    }
    constants = {"width": charts.WIDTH, "height": charts.HEIGHT, "unknown": wording.UNKNOWN, "wording": wording}
    environment.globals = {**environment.globals, **constants}
    return environment
