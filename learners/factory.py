"""From a strategy to its sampler, and from stored arrays back to a predictor."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from labelsieve.learners.classification.blend import NAMES, Blend
from labelsieve.learners.classification.pool import ClassPool
from labelsieve.learners.classification.roster import every_member
from labelsieve.learners.directed.pool import DirectedPool
from labelsieve.learners.directed.predictor import DirectedPredictor
from labelsieve.learners.interface import Arrays, Predictor, Sampler
from labelsieve.learners.members.base import ChainFunction
from labelsieve.learners.members.river import try_out
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper.model import PaperModel
from labelsieve.learners.paper.sampler import paper_sampler
from labelsieve.learners.regression.blend import BlendedEstimator
from labelsieve.learners.regression.pool import RegressionPool
from labelsieve.learners.rules.base import AtRandom, Rule
from labelsieve.learners.rules.cohn import Cohn
from labelsieve.learners.rules.for_rare_classes import ByGalaxy, ForRareClasses, SmallestMargin
from labelsieve.learners.rules.for_targets import ForTargets, UnsureNearTargets
from labelsieve.learners.rules.margin_over_width import MarginOverWidth
from labelsieve.learners.sampler import PoolSampler
from labelsieve.learners.strategies import RuleName

_RULES: Mapping[RuleName, Rule[Any]] = {
    "random": AtRandom(),
    "margin": SmallestMargin(),
    "galaxy": ByGalaxy(),
    "itl": ForTargets("itl"),
    "vtl": ForTargets("vtl"),
    "ctl": ForTargets("ctl"),
}


def make_sampler(options: ModelOptions, seed: int, targeted: bool = False, classes: bool = True) -> Sampler:
    """Raises ValueError if the options name a river classifier that cannot be made."""
    if options.recipe.self_contained:
        return paper_sampler(options.recipe.model, options.paper, options.capacity, seed)
    if not classes:
        return regression_sampler(options, seed)
    for river in options.river.values():
        try_out(river)
    balanced = options.goal == "balanced"
    usual: Rule[Any] = ForRareClasses() if balanced else UnsureNearTargets() if targeted else MarginOverWidth()
    rule = _RULES.get(options.recipe.rule, usual)
    return PoolSampler(
        partial(DirectedPool if rule.directed or balanced or targeted else ClassPool, options, seed), rule
    )


def regression_sampler(options: ModelOptions, seed: int) -> PoolSampler:
    """Raises ValueError for a strategy that is for classification."""
    if not options.recipe.takes_numbers:
        raise ValueError(f"the strategy {options.strategy} is for classification, not for regression")
    return PoolSampler(
        partial(RegressionPool, options, seed), AtRandom() if options.recipe.rule == "random" else Cohn()
    )


def load_predictor(arrays: Arrays, options: ModelOptions, classes: bool = True) -> Predictor:
    """Raises ValueError unless the arrays are a sound model."""
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("a value is not finite")
    try:
        if not classes:
            return BlendedEstimator.from_arrays(arrays)
        if "paper" in arrays:
            return PaperModel.from_arrays(arrays)
        loaders = {name: spec.load for name, spec in every_member(options).items()}
        blend = Blend.from_arrays(arrays, {NAMES: ChainFunction.from_arrays, **loaders})
        return DirectedPredictor.from_arrays(blend, arrays) or blend
    except KeyError as error:
        raise ValueError(f"the model or the settings lack {error}") from error
    except (IndexError, TypeError, RuntimeError, ValueError) as error:
        raise ValueError(f"its parts do not fit together: {error}") from error
