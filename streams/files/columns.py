"""Finds the label, the id or a model's fields among a file's columns."""

import unicodedata
from collections.abc import Collection, Sequence, Set
from typing import NamedTuple

from labelsieve.streams.errors import UserError

LABEL = "label"
_MOST_LISTED = 40


class Roles(NamedTuple):
    """The names by which a table's label and id are sought."""

    label: str | None = None
    id_field: str | None = None

    def respelled(self, names: Sequence[str]) -> list[str]:
        """With the id under the name by which the daemon knows it, and the label too unless another is named."""
        wanted = filter(None, (self.id_field, None if self.label else LABEL))
        changes = {find_column(names, name): name for name in wanted}
        return [changes.get(name, name) for name in names]

    def verbatim(self, names: Sequence[str]) -> set[str]:
        """The columns whose cells keep their spelling, so that 12.1 and 12.10 stay two."""
        return set(filter(None, ("id", self.id_field, find_column(names, self.label or LABEL))))


def find_column(names: Collection[str], wanted: str) -> str | None:
    """The exact name, or else the only one that differs in letter case, spaces, hyphens or underscores."""
    if wanted in names:
        return wanted
    key = _loosely(wanted)
    matches = [name for name in names if _loosely(name) == key]
    if len(matches) > 1:
        raise UserError(f"{wanted!r} could be any of the columns {matches}")
    return matches[0] if matches else None


def respelled(names: Set[str], wanted: Set[str]) -> dict[str, str]:
    """The names that `find_column` would take for a wanted one that is not there, with that one."""
    others: dict[str, list[str]] = {}
    for name in names - wanted:
        others.setdefault(_loosely(name), []).append(name)
    found = ((find_column(others.get(_loosely(name), ()), name), name) for name in wanted - names)
    return {name: meant for name, meant in found if name is not None}


def missing_column(names: Collection[str], wanted: str) -> UserError:
    listed = [repr(name[:60]) for name in names]
    if len(listed) > _MOST_LISTED:
        listed[_MOST_LISTED // 2 : -_MOST_LISTED // 2] = [f"... {len(listed) - _MOST_LISTED:,} more ..."]
    return UserError(f"there is no column {wanted!r}; the columns are {', '.join(listed) or 'none'}")


def _loosely(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").replace("-", " ").split())
