"""What scorers run for rare classes and for targets: the pool's blend, with other thresholds or other candidates."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from labelsieve.learners.arrays import Array, to_numpy
from labelsieve.learners.classification.blend import Blend
from labelsieve.learners.directed.balanced_thresholds import distances_from
from labelsieve.learners.directed.isolation import Isolation
from labelsieve.learners.directed.resemblance import Resemblance
from labelsieve.learners.interface import Arrays, Floats, Ints, Matrix, Scores, under, within
from labelsieve.learners.margins import AnyFloats, class_margins
from labelsieve.learners.transforms.steps import Chain, chain_arrays, load_chain, run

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

    def score(self, x: Array) -> Scores:
        scores, to_predict, to_ask, isolation = map(to_numpy, self._views(x))
        probabilities, bound, _ = self.blend.judged(scores)
        predictions = None if self.offsets is None else (to_predict + self.offsets).argmax(axis=1)
        if self.bands is not None:
            random = np.random.default_rng(zlib.crc32(to_numpy(x[:1]).tobytes()))
            asked = scores if self.blend_asks else to_ask
            bound = _turns(asked, self.bands, isolation, random)
        elif self.resemblance:
            bound = self.blend.judged(to_ask).ratio_bound
        if self.targets:
            bound = bound + to_numpy(remoteness(self.targets, x))
        return Scores(probabilities, bound, predictions)

    def _views(self, x: Array) -> tuple[Array, ...]:
        """The blend's scores, both of `MixedScores`, and each event's isolation."""
        scores = self.blend.served(x)
        if self.isolation and self.resemblance:
            mixed, isolation = self.resemblance(self.isolation, x, scores)
            return scores, *mixed, isolation
        return scores, scores, scores, self.isolation(self.isolation.embed(x)) if self.isolation else np.zeros(len(x))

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


def remoteness(chain: Chain, x: Array) -> Array:
    """(n,) By a chain from `fit_remoteness`."""
    return run(chain, x)[:, 0].clip(min=0.0)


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
