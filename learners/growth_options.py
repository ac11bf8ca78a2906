"""The [model.growth] table of the settings."""

from pydantic import BaseModel, ConfigDict, Field


class GrowthOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    width: int = Field(default=20, ge=4, le=128)
    """Neurons in each hidden layer."""

    density: float = Field(default=0.25, gt=0, le=1)
    """The share of connections that the two first layers have."""

    max_depth: int = Field(default=8, ge=2, le=64)
    """The most hidden layers. With 2 the network never grows."""

    stall_labels: int = Field(default=2, ge=1)
    """A layer is tried when this many new labels, or a tenth of all if more, have not lowered validation loss."""
