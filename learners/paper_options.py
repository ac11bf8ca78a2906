"""The [model.paper] table of the settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class PaperOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    complexity: float = Field(default=1.0, ge=0, le=1e9)
    """S, the assumed bound on the size of P(y | x) under the kernel. `paper-select` searches for it instead."""

    delta: float = Field(default=0.05, gt=0, lt=1)
    """The chance allowed for a confidence bound or an elimination test to be wrong."""

    noise_scale: float = Field(default=1.0, ge=0, le=1)
    """Multiplies the part of gamma that allows for label noise. Less asks for fewer labels. Under 0.5 the confidence
    bound no longer holds for noisy labels."""

    horizon: int = Field(default=10_000, ge=2, le=10_000_000)
    """T, the expected number of events. It sets the slack of `paper-gd` and the size of the grid of `paper-select`."""

    noise_exponent: float = Field(default=1.0, ge=0, le=20)
    """Alpha: `paper-select` assumes that at most a share e^alpha of events have P(y | x) within e of a half."""

    width: int = Field(default=64, ge=2, le=4096, multiple_of=2)
    """m, the hidden units of `paper-gd`."""

    steps: int = Field(default=200, ge=1)
    """J, the gradient steps that `paper-gd` takes from its initial weights whenever labels arrive."""

    serve: Literal["latest", "random-round"] = "latest"
    """`random-round` is the online-to-batch conversion: predictions come from the model of one past event, drawn
    uniformly."""
