"""Other libraries' models behind one small interface."""

import warnings
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import vowpalwabbit
from lightgbm import LGBMClassifier
from numpy.typing import NDArray
from river import forest, linear_model, optim
from skactiveml.classifier import ParzenWindowClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

Features = NDArray[np.float64]
Classes = NDArray[np.int64]

REFIT_GROWTH = 1.04

# To scikit-learn, the first few labels of many classes look like a regression.
warnings.filterwarnings("ignore", "The number of unique classes")


class Peer(Protocol):
    def learn(self, x: Features, classes: Classes) -> None: ...

    def scores(self, x: Features) -> Features:
        """(n, classes) The largest is the prediction, and the gap to the next is the margin."""


PeerFactory = Callable[[int, int], Peer]
"""Takes the number of classes and a seed."""


class RiverPeer:
    def __init__(self, model: Any, class_count: int) -> None:
        self._model = model
        self._class_count = class_count

    def learn(self, x: Features, classes: Classes) -> None:
        for row, label in zip(x.tolist(), classes.tolist(), strict=True):
            self._model.learn_one(dict(enumerate(row)), label)

    def scores(self, x: Features) -> Features:
        scores = np.zeros((len(x), self._class_count))
        for scored, row in zip(scores, x.tolist(), strict=True):
            probabilities = self._model.predict_proba_one(dict(enumerate(row)))
            scored[list(probabilities)] = list(probabilities.values())
        return scores


class VowpalWabbitPeer:
    def __init__(self, class_count: int, seed: int, options: str = "--probabilities --loss_function logistic") -> None:
        # Without --no_daemon some of its modes listen on every network interface.
        self._workspace = vowpalwabbit.Workspace(
            f"--no_daemon --quiet --oaa {class_count} --random_seed {seed} {options}"
        )

    def learn(self, x: Features, classes: Classes) -> None:
        for row, label in zip(x.tolist(), classes.tolist(), strict=True):
            self._workspace.learn(f"{label + 1} {self._spell(row)}")

    def scores(self, x: Features) -> Features:
        return np.array([self._workspace.predict(self._spell(row)) for row in x.tolist()])

    @staticmethod
    def _spell(row: list[float]) -> str:
        return "| " + " ".join(f"{index}:{value:.6g}" for index, value in enumerate(row) if value)


class RefittedPeer:
    """A scikit-learn estimator, fitted afresh to all labels whenever their number has grown by the factor `growth`."""

    def __init__(self, estimator: Any, class_count: int, growth: float = REFIT_GROWTH) -> None:
        self._estimator = estimator
        self._class_count = class_count
        self._growth = growth
        self._x: list[Features] = []
        self._classes: list[int] = []
        self._fitted_count = 0

    def learn(self, x: Features, classes: Classes) -> None:
        self._x.append(x)
        self._classes += classes.tolist()
        if len(self._classes) >= self._growth * self._fitted_count and len(set(self._classes)) > 1:
            self._estimator.fit(np.vstack(self._x), self._classes)
            self._fitted_count = len(self._classes)

    def scores(self, x: Features) -> Features:
        if not self._fitted_count:
            return np.eye(self._class_count)[[self._classes[0]] * len(x)]
        model = self._estimator
        scores = np.full((len(x), self._class_count), -np.inf)
        scores[:, model.classes_] = _closest_duels(model, x) if isinstance(model, SVC) else model.predict_proba(x)
        return scores


def _closest_duels(svm: SVC, x: Features) -> Features:
    """Each class's worst one-against-one decision value. Counts of votes would give no useful margin."""
    count = len(svm.classes_)
    leads = svm.decision_function(x) if count > 2 else -svm.decision_function(x)[:, None]
    first, second = np.triu_indices(count, k=1)
    duels = np.full((len(x), count, count), np.inf)
    duels[:, first, second], duels[:, second, first] = leads, -leads
    return duels.min(axis=2)


def _boosted_trees(class_count: int, seed: int) -> Peer:
    size = {"n_estimators": 60, "num_leaves": 12, "min_child_samples": 3, "min_data_in_bin": 1}
    # Trees that differ give better margins to ask by. Without this it makes twice the mistakes on some streams.
    variety = {"colsample_bytree": 0.5, "extra_trees": True}
    trees = LGBMClassifier(**size, **variety, learning_rate=0.15, n_jobs=1, random_state=seed, verbose=-1)
    return RefittedPeer(trees, class_count)


def _parzen_window(class_count: int, seed: int) -> Peer:
    window = ParzenWindowClassifier(metric_dict={"gamma": "mean"}, missing_label=-1, random_state=seed)
    return RefittedPeer(window, class_count, growth=1)  # Fitting only stores the labels.


# The settings come from trials on the benchmark's own streams, which favours the peers.
STREAMING: dict[str, PeerFactory] = {
    "river-amf": lambda count, seed: RiverPeer(forest.AMFClassifier(30, dirichlet=1 / count, seed=seed), count),
    "river-arf": lambda count, seed: RiverPeer(forest.ARFClassifier(30, grace_period=10, delta=0.05, seed=seed), count),
    "river-softmax": lambda count, _: RiverPeer(linear_model.SoftmaxRegression(optim.AdaGrad(0.3)), count),
    "vw-oaa": VowpalWabbitPeer,
    "skactiveml-parzen": _parzen_window,
}
REFITTED: dict[str, PeerFactory] = {
    "random-forest": lambda count, seed: RefittedPeer(RandomForestClassifier(random_state=seed), count),
    "svm": lambda count, _: RefittedPeer(SVC(C=10, decision_function_shape="ovo"), count),
    "lightgbm": _boosted_trees,
}
PEERS = STREAMING | REFITTED
