"""What the paper's rule was thinking when it asked, kept until the answer comes."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from labelsieve.learners.interface import Arrays
from labelsieve.learners.paper.elimination import Mask


class AskedRound(NamedTuple):
    action: int
    learner: int
    threshold: float
    rivals: Mask
    """(learners,) Those that were sure of the other class."""


class AskedRounds(dict[int, AskedRound]):
    """By serial, oldest first."""

    def keep_newest(self, count: int) -> None:
        for serial in list(islice(self, max(0, len(self) - count))):
            del self[serial]

    def arrays(self) -> Arrays:
        columns = {name: np.array([getattr(request, name) for request in self.values()]) for name in AskedRound._fields}
        return {"serial": np.array(list(self), dtype=np.int64), **columns}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "AskedRounds":
        columns = (arrays[name].tolist() for name in ("serial", *AskedRound._fields))
        return cls(
            (serial, AskedRound(action, learner, threshold, np.array(rivals)))
            for serial, action, learner, threshold, rivals in zip(*columns, strict=True)
        )
