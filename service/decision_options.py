"""The [decisions] and [baseline] tables: what predictions are used for, and the model that they may replace."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, field_validator

from labelsieve.section import Section
from labelsieve.streams.decoding.class_labels import class_key, spelling
from labelsieve.streams.errors import BadMessageError


class DecisionOptions(Section):
    max_error: float | None = None
    """The share of wrong ones that is allowed among predictions marked `auto`."""
    costs: dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] = {}  # noqa: RUF012
    """What it costs to miss each class. The others cost 1."""
    probabilities: int = Field(default=0, ge=0)
    """How many of the likeliest classes each prediction lists."""

    def costs_of(self, classes: Sequence[str]) -> tuple[float, ...]:
        """Empty without costs. Classes are spelled as freely as in labels."""
        if not self.costs:
            return ()
        by_key = {class_key(spelling(name)): cost for name, cost in self.costs.items()}
        return tuple(self.costs.get(name) or by_key.get(class_key(name), 1.0) for name in classes)

    @field_validator("max_error")
    @classmethod
    def _can_be_certified(cls, limit: float | None) -> float | None:
        # A lower one takes more quizzes than are kept.
        if limit is not None and not 0.001 <= limit <= 0.5:
            raise ValueError("write a share from 0.001 to 0.5, such as 0.03 for 3%")
        return limit

    @field_validator("costs")
    @classmethod
    def _name_classes(cls, costs: dict[str, float]) -> dict[str, float]:
        try:
            return {spelling(name): cost for name, cost in costs.items()}
        except BadMessageError:
            raise ValueError("a class's name is blank or too long") from None


class BaselineOptions(Section):
    field: str | None = Field(default=None, min_length=1)
    """The field that holds another model's prediction. It is no feature. A dot leads into a nested object."""
