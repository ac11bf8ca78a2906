"""What both forms of the paper's rule leave aside."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.interface import Floats, Ints, Labelled, Matrix


class PaperSetting:
    def aim(self, targets: Matrix) -> None:
        """The paper's rules know no targets."""

    def observe(self, unlabelled: Matrix) -> None:
        """The paper takes nothing from unlabelled events."""

    def amend(self, gone: Ints, corrected: Labelled) -> None:
        """It takes a restart."""

    def retrust(self, serials: Ints, trust: Floats) -> bool:
        """The paper's labels all count alike."""
        return True

    def weigh(self, costs: Sequence[float]) -> None:
        """The settings refuse costs for these rules."""

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        """The paper assumes that there is no drift."""
