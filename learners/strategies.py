"""The strategies that users can name. Each is a model and a query rule; factory.py builds both."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

ModelName = Literal["pool", "one-kernel", "paper-frozen", "paper-gd", "paper-select"]
RuleName = Literal["usual", "random", "margin", "galaxy", "itl", "vtl", "ctl", "paper"]
"""`usual` is margin over width; or the rule for rare classes, for targets or for numbers, where those are asked for."""


class Strategy(NamedTuple):
    model: ModelName
    rule: RuleName
    takes_numbers: bool = False

    @property
    def self_contained(self) -> bool:
        """The paper's rule decides one event at a time, between two classes, and knows no goal or targets."""
        return self.rule == "paper"


STRATEGIES: Mapping[str, Strategy] = {
    "ntk": Strategy("pool", "usual", takes_numbers=True),
    "frozen": Strategy("one-kernel", "usual", takes_numbers=True),
    "random": Strategy("pool", "random", takes_numbers=True),
    "margin": Strategy("pool", "margin"),
    "galaxy": Strategy("pool", "galaxy"),
    "itl": Strategy("pool", "itl"),
    "vtl": Strategy("pool", "vtl", takes_numbers=True),
    "ctl": Strategy("pool", "ctl"),
    "paper-frozen": Strategy("paper-frozen", "paper"),
    "paper-gd": Strategy("paper-gd", "paper"),
    "paper-select": Strategy("paper-select", "paper"),
}
