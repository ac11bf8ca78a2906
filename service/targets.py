"""The [targets] table: the events on which the model should be good, as a file or as a filter."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from labelsieve.section import Section
from labelsieve.streams.decoding.objects import lookup

FilterValue = str | bool | int | float


class TargetOptions(Section):
    file: Path | None = None
    """Examples of the events that matter. They need no labels, and need not occur in the stream."""
    encoding: str | None = None
    """Of that file, if it is text and not UTF-8."""
    where: dict[str, FilterValue | Annotated[tuple[FilterValue, ...], Field(min_length=1)]] = {}  # noqa: RUF012
    """The slice that matters, as a value or a list of values for each field: `{"user.country" = ["DE", "AT"]}`."""

    @property
    def given(self) -> bool:
        return self.file is not None or bool(self.where)


def matches(options: TargetOptions, event: dict[str, Any]) -> bool:
    """Whether every field of the filter has one of its values. A field that is a list must hold one of them."""
    return all(not _texts(wanted).isdisjoint(_texts(lookup(event, name))) for name, wanted in options.where.items())


def _texts(value: object) -> set[str]:
    """1, 1.0 and "1" read alike, as do true and "true", because files and the environment lose types."""
    values = value if isinstance(value, list | tuple) else [value]
    return {_text(each) for each in values if isinstance(each, FilterValue)}


def _text(value: FilterValue) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
