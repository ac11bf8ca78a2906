"""From a strategy to its sampler."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from labelsieve.learners.classification.pool import ClassPool
from labelsieve.learners.directed.pool import DirectedPool
from labelsieve.learners.interface import Sampler
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.paper.sampler import paper_sampler
from labelsieve.learners.regression.pool import RegressionPool
from labelsieve.learners.rules.base import AtRandom, Rule
from labelsieve.learners.rules.cohn import Cohn
from labelsieve.learners.rules.for_rare_classes import ByGalaxy, ForRareClasses, SmallestMargin
from labelsieve.learners.rules.for_targets import ForTargets, UnsureNearTargets
from labelsieve.learners.rules.margin_over_width import MarginOverWidth
from labelsieve.learners.sampler import PoolSampler
from labelsieve.learners.strategies import RuleName
from labelsieve.learners.transforms.river_function import try_out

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
