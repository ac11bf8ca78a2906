"""The [model] table of the settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from labelsieve.learners.paper_options import PaperOptions

Strategy = Literal[
    "ntk", "frozen", "random", "paper-frozen", "paper-gd", "paper-select", "galaxy", "margin", "itl", "vtl", "ctl"
]


class ModelOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    strategy: Strategy = "ntk"
    """How events are chosen and learned. `ntk` is the pool of models, `frozen` one closed-form NTK, and `random` the
    pool with random picks."""

    goal: Literal["accuracy", "balanced"] = "accuracy"
    """`balanced` counts each class equally, however rare it is."""

    capacity: int = Field(default=3000, ge=50, le=20_000)
    """The most labels that a kernel member holds exactly. Memory and the time per label grow with its square."""

    paper: PaperOptions = PaperOptions()
    """The constants of the `paper-*` strategies."""
