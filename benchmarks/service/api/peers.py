"""The quickest ways to predict an event and decide on its label with river and Vowpal Wabbit."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, Protocol

from benchmarks.harness.workloads import Event, Layout

Decision = tuple[str | None, float, bool]
"""The prediction, its confidence, and whether to ask for the label."""

_UNSURE_MARGIN = 0.05


class Peer(Protocol):
    """Events come without their id."""

    def learn(self, event: Event, label: str) -> None: ...

    def decide(self, event: Event) -> Decision: ...


class River:
    def __init__(self, layout: Layout, model: Any) -> None:
        from river.active import EntropySampler

        self._sampler = EntropySampler(model, seed=0)
        self._embedding = layout.embedding

    def learn(self, event: Event, label: str) -> None:
        self._sampler.learn_one(dict(enumerate(event["embedding"])) if self._embedding else event, label)

    def decide(self, event: Event) -> Decision:
        x = dict(enumerate(event["embedding"])) if self._embedding else event
        try:
            chances, ask = self._sampler.query_proba_one(x)
        except ZeroDivisionError:  # The sampler fails while only one class has a chance.
            chances, ask = self._sampler.predict_proba_one(x), True
        if not chances:
            return None, 0.0, True
        best = max(chances, key=chances.__getitem__)
        return best, chances[best], ask


class RiverLogistic(River):
    """For two classes, which river's quickest model wants as booleans."""

    def __init__(self, layout: Layout) -> None:
        from river import linear_model, preprocessing

        super().__init__(layout, preprocessing.StandardScaler() | linear_model.LogisticRegression())
        self._classes = layout.classes

    def learn(self, event: Event, label: str) -> None:
        self._sampler.learn_one(event, label == self._classes[1])

    def decide(self, event: Event) -> Decision:
        chances, ask = self._sampler.query_proba_one(event)
        second = chances[True] > 0.5
        return self._classes[second], chances[second], ask


class RiverSparse:
    """The features need no scaler."""

    def __init__(self, layout: Layout) -> None:
        from river import linear_model
        from river.active import EntropySampler

        self._binary, self._classes, self._features = len(layout.classes) == 2, layout.classes, layout.features
        model = linear_model.LogisticRegression() if self._binary else linear_model.SoftmaxRegression()
        self._sampler = EntropySampler(model, seed=0)

    def learn(self, event: Event, label: str) -> None:
        self._sampler.learn_one(self._features(event), label == self._classes[1] if self._binary else label)

    def decide(self, event: Event) -> Decision:
        try:
            chances, ask = self._sampler.query_proba_one(self._features(event))
        except ZeroDivisionError:
            return None, 0.0, True
        if not chances:
            return None, 0.0, True
        best = max(chances, key=chances.__getitem__)
        return self._classes[best] if self._binary else best, chances[best], ask


class VowpalWabbit:
    def __init__(self, layout: Layout) -> None:
        import vowpalwabbit

        # Without --no_daemon some of its modes listen on every network interface.
        self._workspace = vowpalwabbit.Workspace(
            f"--no_daemon --quiet --oaa {len(layout.classes)} --probabilities --loss_function logistic"
        )
        self._classes = list(layout.classes)
        self._numbers = itemgetter(*layout.names)
        self._line = "| " + " ".join(f"{column}:%g" for column in range(layout.columns))

    def learn(self, event: Event, label: str) -> None:
        self._workspace.learn(f"{self._classes.index(label) + 1} {self._line % tuple(self._numbers(event))}")

    def decide(self, event: Event) -> Decision:
        chances = self._workspace.predict(self._line % tuple(self._numbers(event)))
        second, first = sorted(chances)[-2:]
        return self._classes[chances.index(first)], first, first - second < _UNSURE_MARGIN


class SparseVowpalWabbit(VowpalWabbit):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._line = "| %s"
        self._numbers = lambda event: [
            " ".join([name if size == 1 else f"{name}:{size:g}" for name, size in layout.features(event).items()])
        ]


def _river_linear(layout: Layout) -> Peer:
    from river import linear_model, preprocessing

    if layout.features:
        return RiverSparse(layout)
    if len(layout.classes) == 2:
        return RiverLogistic(layout)
    return River(layout, preprocessing.StandardScaler() | linear_model.SoftmaxRegression())


def _river_forest(layout: Layout) -> Peer:
    from river import forest

    return River(layout, forest.AMFClassifier(seed=0))


PEERS: dict[str, Callable[[Layout], Peer]] = {
    "river-linear": _river_linear,
    "river-amf": _river_forest,
    "vw": lambda layout: (SparseVowpalWabbit if layout.features else VowpalWabbit)(layout),
}
"""Each imports its library when it is made, so that a process which is timed whole pays for one only."""


def peers_for(layout: Layout) -> list[str]:
    """The forest cannot take sparse features."""
    return [name for name in PEERS if not (layout.features and name == "river-amf")]
