"""Which fields a model leans on: how far its outputs move when one field is shuffled among the events."""

import numpy as np

from labelsieve.learners.interface import Matrix
from labelsieve.service.serving.fitted import Fitted

_MOST_ROWS, _FEWEST_ROWS, _MOST_PREDICTIONS = 300, 8, 20_000
_MOST_FIELDS = _MOST_PREDICTIONS // _FEWEST_ROWS


def leaning(fitted: Fitted, x: Matrix) -> dict[str, float]:
    """Each field's share of all such movement, largest first. Fields that say the same split theirs."""
    columns: dict[str, list[int]] = {}
    for column, path in enumerate(fitted.encoding.column_paths):
        columns.setdefault(".".join(path), []).append(column)
    if len(x) < 2 or not 0 < len(columns) <= _MOST_FIELDS:
        return {}
    x = np.random.default_rng(0).permutation(x)[: min(_MOST_PREDICTIONS // len(columns), _MOST_ROWS)]
    outputs, moved = fitted.predict_encoded(x).outputs, {}
    for name, own in columns.items():
        shuffled = x.copy()
        shuffled[:, own] = np.roll(x[:, own], 1, axis=0)
        moved[name] = float(np.abs(fitted.predict_encoded(shuffled).outputs - outputs).sum())
    total = sum(moved.values())
    return {name: moved[name] / total for name in sorted(moved, key=lambda name: -moved[name])} if total else {}
