"""What scorers run for rare classes and for targets: the pool's blend, with other thresholds or other candidates."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.directed.balanced_thresholds import distances_from
from labelsieve.learners.directed.isolation import Isolation
from labelsieve.learners.directed.resemblance import MixedScores, Resemblance
from labelsieve.learners.directed.target_distance import remoteness
from labelsieve.learners.interface import Arrays, Floats, Ints, Matrix, Scores, under, within
from labelsieve.learners.margins import AnyFloats, class_margins
from labelsieve.learners.transforms.steps import Chain, chain_arrays, load_chain

_PREFIX = "directed"
_PER_ISOLATED, _PER_BLIND = 4, 12
"""For classes not seen yet, scorers pass on an isolated event, and a random one, for every so many at a boundary."""


@dataclass(frozen=True, eq=False)
class DirectedPredictor:
    blend: Blend
    offsets: NDArray[Any] | None = None
    """(classes,) Added to the scores before the largest is predicted."""
    bands: NDArray[Any] | None = None
    """(classes, 2) Each class wants candidates whose margin is between these two, or near."""
    targets: Chain = ()
    """Gives each event's remoteness from the targets."""
    isolation: Isolation | None = None
    resemblance: Resemblance | None = None
    """It bears on predictions and candidates. The probabilities stay the blend's, which are calibrated."""
    blend_asks: bool = False
    """The bands are margins of the blend alone, as GALAXY's are."""

    def score(self, x: Matrix) -> Scores:
        rows = torch.tensor(x)
        scores = self.blend(rows)
        probabilities, bound, _ = self.blend.judged(scores.clone())
        (to_predict, to_ask), isolation = self._views(rows, scores)
        predictions = None if self.offsets is None else (to_predict.numpy(force=True) + self.offsets).argmax(axis=1)
        if self.bands is not None:
            random = np.random.default_rng(zlib.crc32(x[:1].tobytes()))
            asked = (scores if self.blend_asks else to_ask).numpy(force=True)
            bound = _turns(asked, self.bands, isolation.numpy(force=True), random)
        elif self.resemblance:
            bound = self.blend.judged(to_ask).ratio_bound
        if self.targets:
            bound = bound + remoteness(self.targets, rows).numpy(force=True)
        return Scores(probabilities, bound, predictions)

    def _views(self, x: Tensor, scores: Tensor) -> tuple[MixedScores, Tensor]:
        """The blend's scores with what is known of rare classes, and each event's isolation."""
        if self.isolation and self.resemblance:
            return self.resemblance(self.isolation, x, scores)
        isolation = self.isolation(self.isolation.embed(x)) if self.isolation else x.new_zeros(len(x))
        return MixedScores(scores, scores), isolation

    def arrays(self) -> Arrays:
        own = {"offsets": self.offsets, "bands": self.bands, "blend_asks": np.array([self.blend_asks])}
        arrays: Arrays = {name: array for name, array in own.items() if array is not None}
        for name, part in {"isolation": self.isolation, "resemblance": self.resemblance}.items():
            arrays |= under(name, part.arrays() if part else {})
        return self.blend.arrays() | under(_PREFIX, arrays | under("targets", chain_arrays(self.targets)))

    @classmethod
    def from_arrays(cls, blend: Blend, arrays: Arrays) -> Self | None:
        """None for a plain blend."""
        if not (own := within(_PREFIX, arrays)):
            return None
        return cls(
            blend,
            own.get("offsets"),
            own.get("bands"),
            load_chain(within("targets", own)),
            Isolation.from_arrays(part) if (part := within("isolation", own)) else None,
            Resemblance.from_arrays(part) if (part := within("resemblance", own)) else None,
            bool(np.any(own.get("blend_asks", False))),
        )


def _turns(scores: AnyFloats, bands: Floats, isolation: AnyFloats, random: np.random.Generator) -> Matrix:
    """(n,) When each event comes up, from 0 to 1, as the classes take turns to name the one nearest their band."""
    shuffled = random.permutation(len(scores))
    turns = np.minimum(_PER_ISOLATED * _places(-isolation[shuffled]) + 1, _PER_BLIND * np.arange(len(scores)) + 2)
    if scores.shape[1] > 1:
        outside = distances_from(class_margins(scores[shuffled]), *bands.T)
        turns = np.minimum(turns, _places(_places(outside).min(axis=1)))
    return np.asarray(_places(turns)[shuffled.argsort()] / max(len(scores), 1), dtype=np.float32)


def _places(values: AnyFloats | Ints) -> Ints:
    """Each row's rank in its column."""
    return values.argsort(axis=0, kind="stable").argsort(axis=0)
