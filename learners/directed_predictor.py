"""What scorers run for rare classes and for targets: the pool's blend, with other thresholds or other candidates."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from labelsieve.learners.balanced import distances_from
from labelsieve.learners.galaxy import Numbers, class_margins
from labelsieve.learners.interface import Arrays, Floats, Matrix, Scores
from labelsieve.learners.naming import under, within
from labelsieve.learners.predictor import Blend
from labelsieve.learners.remoteness import remoteness
from labelsieve.learners.resemblance import Resemblance
from labelsieve.learners.steps import Chain, chain_arrays, load_chain

PREFIX = "directed"
_BLIND_ONE_IN = 4
"""Of the events passed on for rare classes, one in this many ignores the model: it may be of a class not seen yet."""


@dataclass(frozen=True, eq=False)
class DirectedPredictor:
    blend: Blend
    offsets: Floats | None = None
    """(classes,) Added to the scores before the largest is predicted."""
    bands: Floats | None = None
    """(classes, 2) Each class wants candidates whose margin is between these two, or near."""
    targets: Chain = ()
    """Gives each event's remoteness from the targets."""
    resemblance: Resemblance | None = None
    """It bears on predictions and candidates. The probabilities stay the blend's, which are calibrated."""

    def score(self, x: Matrix) -> Scores:
        rows = torch.tensor(x)
        scores = self.blend(rows)
        probabilities, bound, _ = self.blend.judged(scores.clone())
        if self.resemblance:
            scores += self.resemblance(rows)
        predictions = None if self.offsets is None else (scores.numpy(force=True) + self.offsets).argmax(axis=1)
        if self.bands is not None:
            bound = _turns(scores.numpy(force=True), self.bands, np.random.default_rng(zlib.crc32(x[:1].tobytes())))
        if self.targets:
            bound = bound + remoteness(self.targets, rows).numpy(force=True)
        return Scores(probabilities, bound, predictions)

    def arrays(self) -> Arrays:
        own = {"offsets": self.offsets, "bands": self.bands}
        arrays: Arrays = {name: array for name, array in own.items() if array is not None}
        arrays |= under("resemblance", self.resemblance.arrays() if self.resemblance else {})
        return self.blend.arrays() | under(PREFIX, arrays | under("targets", chain_arrays(self.targets)))

    @classmethod
    def from_arrays(cls, blend: Blend, arrays: Arrays) -> Self:
        """Raises ValueError unless the arrays are finite and have the right number of axes."""
        own = within(PREFIX, arrays)
        offsets, bands = _checked(own, "offsets", 1), _checked(own, "bands", 2)
        resemblance = Resemblance.from_arrays(part) if (part := within("resemblance", own)) else None
        return cls(blend, offsets, bands, load_chain(within("targets", own)), resemblance)


def _turns(scores: Numbers, bands: Floats, random: np.random.Generator) -> Matrix:
    """(n,) When each event comes up, from 0 to 1, as the classes take turns to name the one nearest their band."""
    shuffled = random.permutation(len(scores))
    outside = distances_from(class_margins(scores[shuffled]), *bands.T)
    places = outside.argsort(axis=0, kind="stable").argsort(axis=0).min(axis=1)
    turns = np.minimum(places.argsort(kind="stable").argsort(), (_BLIND_ONE_IN - 1) * np.arange(len(scores)) + 1)
    return np.asarray(turns[shuffled.argsort()] / max(len(scores), 1), dtype=np.float32)


def _checked(arrays: Arrays, name: str, axes: int) -> Floats | None:
    if name not in arrays:
        return None
    array = arrays[name].astype(np.float64)
    if array.ndim != axes or not np.isfinite(array).all():
        raise ValueError(f"the model's {name} are not sound")
    return array
