"""What the service needs from a learning strategy. Everything here is arrays: no events, no I/O, no clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Arrays = dict[str, NDArray[Any]]
"""Named arrays: the only form in which a model is stored or sent."""
NO_SERIALS: Ints = np.zeros(0, np.int64)
COVERAGE = 0.9
"""Of the intervals in regression."""
CREDIBLE = 0.5
"""A label that is trusted less counts as doubted."""
FAILURE = "numerical-failure"
"""The test under which a member that could not compute is counted as eliminated."""


@dataclass(frozen=True)
class Columns:
    """What each of the d input columns holds. The first arrays have shape (d,)."""

    kind: NDArray[np.str_]
    """'number' (standardised), 'indicator' (0 or 1), 'text' or 'vector' (each field's block has about unit norm)."""
    field: Ints
    """Columns that come from one field of the event share a value."""
    centre: Floats
    scale: Floats
    """A 'number' column's value in the event was centre + scale * x. 'text' columns with a centre hold a text's
    meaning, and count as a field of their own; hashes have none."""
    class_names: Matrix | None = None
    """(classes, d) The first classes' names, each encoded as the text of an event. Those classes need no label."""

    def narrowed(self, labels: int) -> int:
        """Fewer past 2,048 columns, to stay within memory. The events themselves take more of that too."""
        return min(labels, max(round(labels * (2048 / len(self.kind)) ** (4 / 3)), 50))


class Labelled(NamedTuple):
    serials: Ints
    """(n,) A label's identity and its time: requests are numbered as they are made. Answers come in any order."""
    x: Matrix
    y: Ints | Floats
    """Classes as (n,) indices from 0, where a new one takes the next free index; or (n, m) numbers."""
    untimely: Ints = NO_SERIALS
    """Serials of the labels that came when they did because of their class. They judge no member and show no drift."""
    trust: Floats | None = None
    """(n,) Above 0 and at most 1: how much each label counts. Only pools of classifiers heed it."""


class Scores(NamedTuple):
    probabilities: Matrix
    """(n, classes), calibrated. The prediction is the largest."""
    ratio_bound: Matrix
    """(n,) A cheap lower bound on the ratio that `Sampler.rank` would give. The scorer passes on the smallest."""
    predictions: Ints | None = None
    """(n,) Classes to predict instead of the likeliest, where the goal is not plain accuracy."""


class Estimates(NamedTuple):
    mean: Floats
    """(n, m)"""
    low: Floats
    high: Floats
    """(n, m) Each output's 90% prediction interval."""
    deviation: Floats
    """(n, m) The predicted root mean squared error."""
    ratio_bound: Matrix
    """(n,) Smaller where a label is likely to be worth more. The scorer passes on the smallest."""


class Ranking(NamedTuple):
    rows: Ints = NO_SERIALS
    """Candidates worth a label, best first, each judged as if those before it had been observed."""
    ratios: Floats = np.zeros(0)
    """Their margin / width. The budget asks for those at or under its gamma."""


@dataclass(frozen=True)
class SamplerStatus:
    weights: Mapping[str, float] = field(default_factory=dict)
    """Every member's share of the prediction; 0 while it is eliminated."""
    eliminations: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """Counts by (member, test)."""
    drifts: int = 0
    disputes: int = 0
    """Runs of answers that contradicted the earlier ones."""
    disputed_labels: int = 0
    """Of those answers, the ones that the model does without."""
    in_dispute: bool = False
    depth: int | None = None
    """Hidden layers of the growing network, if there is one."""
    growths: int = 0


class Predictor(Protocol):
    """The immutable part of a model that scorers run. It holds numpy arrays, and no mutable state of its sampler."""

    def score(self, x: Matrix) -> Scores | Estimates: ...

    def arrays(self) -> Arrays: ...


class Sampler(Protocol):
    """A model with its query rule. The same seed and calls give the same results."""

    steered: bool
    """False for a rule with its own threshold: it sees every event, and the budget only caps it."""
    windowed: bool
    """True for a rule that looks again at the candidates of earlier intervals."""

    def aim(self, targets: Matrix) -> None:
        """Comes before `restart`, `restore` or `observe`. With no rows, the whole stream is the target."""

    def restart(self, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        """Drop all that was learned and fit to these labels. Called first, and after a new encoding."""

    def observe(self, unlabelled: Matrix) -> None:
        """Replace the uniform sample of events, which is in order of arrival."""

    def learn(self, labelled: Labelled) -> None:
        """Judge the members on these labels, then learn them."""

    def amend(self, gone: Ints, corrected: Labelled) -> Ints | None:
        """Do without the labels of these serials, and learn `corrected`, which replace some of them.

        Returns the indices of the classes that still have labels; they are counted from 0 again. None means that
        nothing was changed, and that it takes a `restart`.
        """

    def retrust(self, serials: Ints, trust: Floats) -> bool:
        """These labels now count so much. Members heed it at their next fit. False if it takes a `restart`."""

    def weigh(self, costs: Sequence[float]) -> None:
        """Ask near the boundary that these costs of missing each class draw. It lasts until the model changes."""

    def note_quizzes(self, mistakes: NDArray[np.bool_]) -> None:
        """Tell drift detection whether the served prediction was wrong on each newly answered quiz."""

    def rank(self, candidates: Matrix, pending: Matrix, limit: int) -> Ranking:
        """Choose at most `limit` candidates, with the open requests `pending` counted as observed. No side effects."""

    def sure(self, picks: Matrix, ratios: Floats) -> NDArray[np.bool_]:
        """Which of the picks that `rank` gave, with these ratios, the rule would do without to save labels."""

    def decided(self, candidates: Matrix, serials: Ints) -> None:
        """Record what became of the candidates just ranked: a request's serial, or -1."""

    def widths(self, x: Matrix) -> Floats:
        """(n,) Posterior standard deviations, from 0 to about 1."""

    def predictor(self, distilled: bool = False) -> Predictor | None:
        """None without a label or class names. A distilled one is slower to make, and may be much quicker to run."""

    def held(self) -> Ints:
        """Serials of the labels whose inputs the sampler still holds; bounded in number."""

    def status(self) -> SamplerStatus: ...

    def arrays(self) -> Arrays:
        """All state but the inputs of held labels and the unlabelled sample, which the service can encode again."""

    def restore(self, arrays: Arrays, columns: Columns, unlabelled: Matrix, labelled: Labelled) -> None:
        """Continue from `arrays()` without training. `labelled` has the labels of `held()`, in that order."""


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
