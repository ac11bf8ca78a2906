"""Peers that choose their labels by their own library's rule, and not by the protocol's smallest margins."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, product

import numpy as np
import vowpalwabbit
from skactiveml.classifier import SklearnClassifier
from skactiveml.stream import VariableUncertainty
from skactiveml.stream.budgetmanager import BalancedIncrementalQuantileFilter
from sklearn.ensemble import ExtraTreesClassifier

from benchmarks.harness.peers import Classes, Features, PeerFactory, RefittedPeer, VowpalWabbitPeer

MELLOWNESS_PER_SHARE = (1 / 3, 1 / 30, 1 / 300)
"""From a value that uses the whole budget, to one so choosy that it seldom does."""
PREDICTOR_OPTIONS = ("", "-l 2", "-l 1 -q ::")


class VowpalWabbitActivePeer(VowpalWabbitPeer):
    """`--active` chooses the labels, and `--oaa` predicts from them.

    `--active` is binary, so each pair of classes has a learner, and that of an event's two leading classes decides.
    `--cs_active` learns only under `--simulation`, which takes the label in the same call that decides.
    """

    def __init__(self, class_count: int, seed: int, mellowness: float, options: str = "") -> None:
        super().__init__(class_count, seed, f"--probabilities --loss_function logistic {options}")
        # Without --no_daemon, --active listens on every network interface. --direct returns its decisions instead.
        active = f"--no_daemon --quiet --active --direct --mellowness {mellowness:g} --random_seed {seed} -b 12"
        self._duels = {pair: vowpalwabbit.Workspace(active) for pair in combinations(range(class_count), 2)}

    def learn(self, x: Features, classes: Classes) -> None:
        super().learn(x, classes)
        for row, label in zip(x.tolist(), classes.tolist(), strict=True):
            features = self._spell(row)
            for pair, duel in self._duels.items():
                if label in pair:
                    duel.learn(f"{1 if label == pair[1] else -1} 'answer{features}")

    def wanted(self, x: Features, scores: Features) -> Classes:
        leaders = np.sort(scores.argsort(axis=1)[:, -2:], axis=1).tolist()
        # Under this tag the prediction is -1 for no, and an importance weight for yes.
        decisions = [
            self._duels[first, second].predict(f"'query?{self._spell(row)}")
            for row, (first, second) in zip(x.tolist(), leaders, strict=True)
        ]
        return np.flatnonzero(np.array(decisions) > 0)

    def granted(self, x: Features, rows: Classes) -> None:
        """Its rule keeps no account of the budget."""


class ScikitActivemlPeer(RefittedPeer):
    """Uncertainty sampling under the balanced quantile filter, with refitted extra trees.

    In trials on the benchmark's own streams it beat the library's other stream strategies, and three other classifiers.
    """

    def __init__(self, class_count: int, seed: int, share: float) -> None:
        trees = ExtraTreesClassifier(random_state=seed)
        classifier = SklearnClassifier(trees, classes=np.arange(class_count), missing_label=-1, random_state=seed)
        super().__init__(classifier, class_count)
        budget = BalancedIncrementalQuantileFilter(budget=share)
        self._strategy = VariableUncertainty(budget_manager=budget, budget=share, random_state=seed)
        self._utilities: Features | None = None

    def wanted(self, x: Features, scores: Features) -> Classes:
        """Every event, until two classes have been seen."""
        if not self._fitted_count:
            return np.arange(len(x))
        rows, self._utilities = self._strategy.query(x, self._estimator, return_utilities=True)
        return np.array(rows, dtype=np.int64)

    def granted(self, x: Features, rows: Classes) -> None:
        if self._utilities is not None:
            self._strategy.update(x, rows, budget_manager_param_dict={"utilities": self._utilities})


def _vowpal_wabbits(share: float) -> list[PeerFactory]:
    """Its mellowness is fixed for a run, and how much that spends depends on the stream."""
    return [
        partial(VowpalWabbitActivePeer, mellowness=factor * share, options=options)
        for factor, options in product(MELLOWNESS_PER_SHARE, PREDICTOR_OPTIONS)
    ]


OWN_RULE: dict[str, Callable[[float], list[PeerFactory]]] = {
    "vw-active": _vowpal_wabbits,
    "skactiveml-stream": lambda share: [partial(ScikitActivemlPeer, share=share)],
}
"""Each takes the budget's share of events, and gives settings to try. The best run counts, which favours the peer."""
