"""Gradient boosting with Newton steps. One tree serves all outputs, so that many classes cost few trees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Ints, Matrix
from labelsieve.learners.trees.ensemble import MOST_LEAVES, Trees
from labelsieve.learners.trees.nursery import Nursery, sums_by_leaf

_FEWEST_ROUNDS, _MOST_LEAF_VALUES = 40, 400_000
_COLUMNS, _MOST_ROUNDS = (8, 24), (480, 200)
_RATE = 0.11
_ROW_SHARE, _MOST_ROWS = 0.6, 20_000
_CAUTIOUS_UNTIL = 4000
"""Up to so many labels, a test must gain what a given one would gain by chance. So noise keeps the trees small."""
_LEAF_PRIOR = 2.0
_KEPT_SHARE = 0.8
_FEWEST_COLUMNS = 4


class Loss(NamedTuple):
    mean: Callable[[Floats], Floats]
    """From the trees' sum to the expected `y`."""
    curvature: Callable[[Floats], Floats]
    """At that expectation."""
    start: Callable[[Floats], Floats]
    """From the mean of `y` to the sum that gives it."""


SQUARED = Loss(np.asarray, np.ones_like, np.asarray)
LOGISTIC = Loss(scipy.special.expit, lambda p: p * (1 - p), lambda p: scipy.special.logit(p.clip(1e-4, 1 - 1e-4)))
SOFTMAX = Loss(lambda sums: scipy.special.softmax(sums, axis=1), LOGISTIC.curvature, lambda p: np.log(p + 1e-4))


def boost(
    loss: Loss,
    x: Matrix,
    y: Floats,
    weights: Floats,
    usable: NDArray[np.bool_],
    random: np.random.Generator,
    earlier: Trees | None,
) -> Trees:
    """`y` is (n, outputs), and `weights` say how much each row counts. More labels get more and larger trees.

    Most of the `earlier` trees keep their tests, and only get new leaves. That is several times quicker.
    """
    count, outputs = y.shape
    nursery, start = Nursery(x, y, usable, random), loss.start(y.mean(axis=0))
    leaves = int(np.clip(2 ** np.ceil(np.log2(count) / 2 - 1), 4, MOST_LEAVES))
    # A tree on few columns is quick to grow and to serve, so there can be more of them.
    most = min(np.interp(nursery.width, _COLUMNS, _MOST_ROUNDS), _MOST_LEAF_VALUES / leaves / outputs + 1)
    rounds = int(min(max(3 * count**0.5, _FEWEST_ROUNDS), most))
    kept = earlier.places(x)[:, : int(_KEPT_SHARE * rounds)].T.copy() if earlier else ()
    # Sums and gradients are laid out by output, since numpy is slow along a short last axis.
    y = np.asfortranarray(y, np.float32)
    sums, weighted = np.full_like(y, start), (weights != 1).any()
    for turn in range(rounds):
        gradients, curvatures = y - (mean := loss.mean(sums)), loss.curvature(mean)
        if weighted:
            gradients, curvatures = gradients * weights[:, None], curvatures * weights[:, None]
        if earlier and turn < len(kept):
            places, grown = kept[turn].astype(np.int64), nursery.keep(earlier, turn)
        else:
            # Random thresholds are quick and smooth, and the best ones find sharp rules.
            places, grown = _grow(nursery, gradients, curvatures, leaves, turn % 3 == 2 or bool(earlier), random)
        steps = sums_by_leaf(gradients, places, grown) / (sums_by_leaf(curvatures, places, grown) + _LEAF_PRIOR)
        steps *= _RATE
        nursery.set_leaves(steps)
        sums += steps.T.astype(np.float32).take(places, axis=1).T
    return nursery.trees(start)


def _grow(
    nursery: Nursery, gradients: Floats, curvatures: Floats, leaves: int, best: bool, random: np.random.Generator
) -> tuple[Ints, int]:
    count, outputs = gradients.shape
    squares, weights = np.square(gradients).sum(axis=1), curvatures.sum(axis=1) + 1e-3
    # Labels that the sum already predicts well are seldom drawn, and count for more when they are.
    sizes = np.sqrt(squares + weights**2)
    chances = np.minimum(sizes * min(_ROW_SHARE * count, _MOST_ROWS) / sizes.sum(), 1)
    rows = np.flatnonzero((random.random(count) < chances) | (np.arange(count) == sizes.argmax()))
    drawn_weights, noise = weights[rows] / chances[rows], (squares / chances).sum() / weights.sum()
    return nursery.grow(
        rows,
        gradients[rows] / weights[rows, None],
        drawn_weights,
        "best" if best else "random",
        max_leaf_nodes=leaves,
        max_features=min(max(nursery.width * 3 // 10, _FEWEST_COLUMNS) * (1 if best else 2), nursery.width),
        min_samples_leaf=3,
        min_impurity_decrease=min(_CAUTIOUS_UNTIL / count, 1) * noise / drawn_weights.sum() / outputs,
    )
