"""Which predictions are automatic, and how quizzes are drawn and counted so that more can become so."""

import msgspec
import numpy as np

from labelsieve.learners.interface import Floats, Ints
from labelsieve.learners.risk.betting import LEVELS, OUTSIDE_MASS


class Gate(msgspec.Struct, frozen=True):
    """Level 0 is the surest twentieth of a model's predictions, level 1 the surest two, and so on."""

    cutoffs: tuple[float, ...] = ()
    """The largest expected loss within each level."""
    bets: tuple[float, ...] = ()
    certified: int = -1
    """Predictions up to this level are automatic."""
    aim: int = LEVELS - 1
    """Quizzes favour the events up to this level."""
    anchor: int = 0
    """Stricter levels get few quizzes, and go by this one's."""

    def __post_init__(self) -> None:
        if len(self.cutoffs) not in (0, LEVELS) or len(self.bets) != len(self.cutoffs):
            raise ValueError("its gate has the wrong number of levels")
        if not (self.certified < len(self.cutoffs) and 0 <= self.anchor <= self.aim < LEVELS):
            raise ValueError("its gate names a level that it lacks")

    @property
    def least_confidence(self) -> float | None:
        """Of automatic predictions."""
        return 1 - self.cutoffs[self.certified] if self.certified >= 0 else None

    def levels(self, expected_loss: Floats) -> Ints:
        """The strictest level of each prediction. A null one is beyond them all."""
        return np.searchsorted(self.cutoffs, expected_loss) if self.cutoffs else np.full(len(expected_loss), LEVELS)

    def masses(self, levels: Ints) -> Floats:
        return np.where(levels <= self.aim, 1.0, OUTSIDE_MASS)

    def stakes(self, level: int, mass: float | None) -> list[float]:
        """What each level bets on a quiz. `mass` is None for a uniform draw, and otherwise at least `masses`.

        Dividing by the mass makes up for the draw, so that all events of a level count alike.
        """
        if not self.bets:
            return []
        levels = np.arange(LEVELS).clip(min=self.anchor)
        evenness = 1.0 if mass is None else self.masses(levels) / mass
        stakes: list[float] = (np.array(self.bets)[levels] * evenness * (level <= levels)).tolist()
        return stakes
