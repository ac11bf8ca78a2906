"""The [model] table of the settings."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from labelsieve.learners.growth_options import GrowthOptions
from labelsieve.learners.paper_options import PaperOptions

Strategy = Literal[
    "ntk", "frozen", "random", "paper-frozen", "paper-gd", "paper-select", "galaxy", "margin", "itl", "vtl", "ctl"
]
MemberName = Literal[
    "plain", "smooth", "scaled", "gradient", "within-class", "graph", "recent", "trained", "frozen-finite", "growing"
]

RegressorName = Literal["rotated", "stepped", "growing"]


class RiverOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    classifier: str = Field(pattern=r"^\w+(\.\w+)+$")
    """The class's name within river, such as `forest.AMFClassifier`."""

    arguments: dict[str, bool | int | float | str] = {}
    """For its constructor."""


class ModelOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    strategy: Strategy = "ntk"
    """How events are chosen and learned. `ntk` is the pool of models, `frozen` one closed-form NTK, `random` the
    pool with random picks, and `paper-*` are the published algorithms as written."""

    members: tuple[MemberName, ...] = Field(
        default=("plain", "smooth", "scaled", "gradient", "within-class", "graph", "recent", "trained"), min_length=1
    )
    """The built-in members of the pool. Fewer learn and score faster."""

    regressors: tuple[RegressorName, ...] = ("rotated", "stepped")
    """The members of the pool in regression, beside `scaled`, which is always there."""

    growth: GrowthOptions = GrowthOptions()
    """The size and pace of the member `growing`."""

    river: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], RiverOptions] = {}
    """Further members from river, each in a table under a name of your choice. Scorers need the same tables."""

    goal: Literal["accuracy", "balanced"] = "accuracy"
    """`balanced` counts each class equally, however rare it is."""

    capacity: int = Field(default=2000, ge=50, le=20_000)
    """The most labels that a kernel member holds exactly; the network replays five times as many. Memory and the
    time per label grow with its square."""

    paper: PaperOptions = PaperOptions()
    """The constants of the `paper-*` strategies."""
