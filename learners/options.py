"""The [model] table of the settings."""

from typing import Annotated, Literal, get_args

from pydantic import Field, field_validator

from labelsieve.learners.strategies import STRATEGIES, Strategy
from labelsieve.section import Section


class GrowthOptions(Section):
    width: int = Field(default=20, ge=4, le=128)
    """Neurons in each hidden layer."""

    density: float = Field(default=0.25, gt=0, le=1)
    """The share of connections that the two first layers have."""

    max_depth: int = Field(default=8, ge=2, le=64)
    """The most hidden layers. With 2 the network never grows."""

    stall_labels: int = Field(default=2, ge=1)
    """A layer is tried when this many new labels, or a tenth of all if more, have not lowered validation loss."""


class PaperOptions(Section):
    literal: bool = False
    """Keep the paper's own constants, grid and updates, which ask for nearly every label. The budget then only caps
    the requests. Otherwise it steers one factor on the confidence terms."""

    complexity: float = Field(default=1.0, ge=0, le=1e9)
    """S, the assumed bound on the size of P(y | x) under the kernel. `paper-select` searches for it instead."""

    delta: float = Field(default=0.05, gt=0, lt=1)
    """The chance allowed for a confidence bound or an elimination test to be wrong."""

    noise_scale: float = Field(default=1.0, ge=0, le=1)
    """Multiplies the part of gamma that allows for label noise. If `literal`, less asks for fewer labels, and under
    0.5 the confidence bound no longer holds for noisy labels. Otherwise less fits the labels more closely."""

    horizon: int = Field(default=10_000, ge=2, le=10_000_000)
    """T, the expected number of events. It sets the slack of `paper-gd` and the literal grid of `paper-select`."""

    noise_exponent: float = Field(default=1.0, ge=0, le=20)
    """Alpha: `paper-select` assumes that at most a share e^alpha of events have P(y | x) within e of a half."""

    width: int = Field(default=128, ge=2, le=4096, multiple_of=2)
    """m, the hidden units of `paper-gd`."""

    steps: int = Field(default=200, ge=1)
    """J, the gradient steps that `paper-gd` takes when labels arrive: from its initial weights if `literal`, and
    otherwise at most so many from its present ones."""

    serve: Literal["latest", "random-round"] = "latest"
    """`random-round` is the online-to-batch conversion: predictions come from the model of one past event, drawn
    uniformly."""


MemberName = Literal[
    "plain",
    "smooth",
    "scaled",
    "gradient",
    "within-class",
    "shapes",
    "graph",
    "recent",
    "trained",
    "boosted",
    "forest",
    "frozen-finite",
    "growing",
]
_USUAL_MEMBERS = tuple(
    name for name in get_args(MemberName) if name not in ("within-class", "frozen-finite", "growing")
)

RegressorName = Literal["rotated", "stepped", "boosted", "trained", "growing"]


class RiverOptions(Section):
    classifier: str = Field(pattern=r"^\w+(\.\w+)+$")
    """The class's name within river, such as `forest.AMFClassifier`."""

    arguments: dict[str, bool | int | float | str] = {}  # noqa: RUF012
    """For its constructor."""


class ModelOptions(Section):
    strategy: str = "ntk"
    """One of `STRATEGIES`."""

    members: tuple[MemberName, ...] = Field(default=_USUAL_MEMBERS, min_length=1)
    """The built-in members of the pool. Fewer learn and score faster."""

    regressors: tuple[RegressorName, ...] = ("rotated", "stepped", "boosted", "trained")
    """The members of the pool in regression, beside `scaled`, which is always there."""

    growth: GrowthOptions = GrowthOptions()
    """The size and pace of the member `growing`."""

    river: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], RiverOptions] = {}  # noqa: RUF012
    """Further members from river, each in a table under a name of your choice. Scorers need the same tables."""

    goal: Literal["accuracy", "balanced"] = "accuracy"
    """`balanced` counts each class equally, however rare it is."""

    capacity: int = Field(default=2000, ge=50, le=20_000)
    """The most labels that a kernel member holds exactly. Memory and the time per label grow with its square. The
    trees and the network learn from 50 times as many more."""

    paper: PaperOptions = PaperOptions()
    """The constants of the `paper-*` strategies."""

    @property
    def recipe(self) -> Strategy:
        return STRATEGIES[self.strategy]

    @field_validator("strategy")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in STRATEGIES:
            raise ValueError(f"choose from {', '.join(STRATEGIES)}")
        return name
