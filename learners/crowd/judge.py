"""What the other labelled events say about each one: the tangent kernel's prediction with that event left out.

It is a model of its own. The pool's members learn their metrics from the labels, and so would bear them out.
"""

import math

import numpy as np
import torch

from labelsieve.learners.interface import Columns, Floats, Matrix
from labelsieve.learners.kernels.ntk import ReluNtk, on_sphere
from labelsieve.learners.transforms.steps import run
from labelsieve.learners.transforms.views import natural_view

_MOST_AT_ONCE = 1500
_RIDGE = 0.5


class Judge:
    def __init__(self, columns: Columns, x: Matrix) -> None:
        rows, count = torch.tensor(x), math.ceil(len(x) / _MOST_AT_ONCE)
        points = on_sphere(run(natural_view(columns, rows), rows))
        # Interleaved, since an import may be sorted by class.
        self._parts = [slice(start, None, count) for start in range(count)]
        self._smoothers = [_smoother(points[part]) for part in self._parts]

    def __call__(self, y: Floats) -> Floats:
        """(n, outputs) From each event's centred outputs."""
        opinions = np.empty_like(y)
        for part, smoother in zip(self._parts, self._smoothers, strict=True):
            opinions[part] = smoother @ y[part].astype(np.float32)
        return opinions


def _smoother(points: torch.Tensor) -> Matrix:
    gram = ReluNtk()(points, points)
    gram.diagonal().add_(_RIDGE)
    precision = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    return (-precision / precision.diagonal()[:, None]).fill_diagonal_(0).numpy(force=True)
