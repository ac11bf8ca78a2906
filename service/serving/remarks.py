"""What scorers note about their predictions beside the prediction itself, for the figures to rest on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.betting import LEVELS
from labelsieve.streams.messages import Value

_Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Sum = Annotated[float, msgspec.Meta(ge=-1e18, le=1e18)]


class Remarks(msgspec.Struct, array_like=True, frozen=True, gc=False):
    rival: str | None = None
    """The class that came second."""
    rival_chance: _Chance = 0.0
    level: int = LEVELS
    """How sure the prediction was, as the gate counts."""
    auto: bool = False
    baseline: Value | None = None
    """What the user's other model said; for a class, its key."""
    baseline_chance: _Chance = 0.0


class Guess(NamedTuple):
    """A predicted class and its likeliest alternative, with the served model's belief in each."""

    said: str
    chance: float
    rival: str | None
    rival_chance: float


class Tally(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Sums over guesses, for one class."""

    said: _Sum = 0.0
    hits: _Sum = 0.0
    """As believed."""
    missed: _Sum = 0.0
    """The chances that it had as the rival."""


def tally_batch(
    names: Sequence[str], said: Ints, chances: Floats, rivals: Ints, rival_chances: Floats
) -> dict[str, Tally]:
    """Classes are indices into `names`. Rows where `said` is -1 are left out."""
    made, count = said >= 0, len(names)
    if np.count_nonzero(made) < len(said):
        said, chances, rivals, rival_chances = said[made], chances[made], rivals[made], rival_chances[made]
    sums = (
        np.bincount(said, minlength=count).tolist(),
        np.bincount(said, chances, count).tolist(),
        np.bincount(np.maximum(rivals, 0), rival_chances, count).tolist(),
    )
    return {name: Tally(*each) for name, *each in zip(names, *sums, strict=True) if any(each)}


def tally_of(weighted: Iterable[tuple[Guess, float]]) -> dict[str, Tally]:
    sums: dict[str, list[float]] = {}
    for guess, weight in weighted:
        own = sums.setdefault(guess.said, [0.0] * 3)
        own[0] += weight
        own[1] += weight * guess.chance
        if guess.rival is not None:
            sums.setdefault(guess.rival, [0.0] * 3)[2] += weight * guess.rival_chance
    return {name: Tally(*each) for name, each in sums.items()}


def add_tallies(totals: dict[str, Tally], added: Mapping[str, Tally], most: float = np.inf) -> None:
    """Past `most` names, further ones share the empty name: a baseline's field may hold anything."""
    for name, tally in added.items():
        key = name if name in totals or len(totals) < most else ""
        old = totals.get(key) or Tally()
        totals[key] = Tally(old.said + tally.said, old.hits + tally.hits, old.missed + tally.missed)
