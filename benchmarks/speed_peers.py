"""The quickest ways to predict an event and decide on its label with river and Vowpal Wabbit."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, Protocol

from benchmarks.workloads import Event, Workload

Decision = tuple[str | None, float, bool]
"""The prediction, its confidence, and whether to ask for the label."""

_UNSURE_MARGIN = 0.05


class Peer(Protocol):
    """Events come without their id."""

    def learn(self, event: Event, label: str) -> None: ...

    def decide(self, event: Event) -> Decision: ...


class River:
    def __init__(self, workload: Workload, model: Any) -> None:
        from river.active import EntropySampler

        self._sampler = EntropySampler(model, seed=0)
        self._embedding = workload.embedding

    def learn(self, event: Event, label: str) -> None:
        self._sampler.learn_one(dict(enumerate(event["embedding"])) if self._embedding else event, label)

    def decide(self, event: Event) -> Decision:
        chances, ask = self._sampler.query_proba_one(dict(enumerate(event["embedding"])) if self._embedding else event)
        if not chances:
            return None, 0.0, True
        best = max(chances, key=chances.__getitem__)
        return best, chances[best], ask


class RiverLogistic(River):
    """For two classes, which river's quickest model wants as booleans."""

    def __init__(self, workload: Workload) -> None:
        from river import linear_model, preprocessing

        super().__init__(workload, preprocessing.StandardScaler() | linear_model.LogisticRegression())
        self._classes = workload.classes

    def learn(self, event: Event, label: str) -> None:
        self._sampler.learn_one(event, label == self._classes[1])

    def decide(self, event: Event) -> Decision:
        chances, ask = self._sampler.query_proba_one(event)
        second = chances[True] > 0.5
        return self._classes[second], chances[second], ask


class VowpalWabbit:
    def __init__(self, workload: Workload) -> None:
        import vowpalwabbit

        # Without --no_daemon some of its modes listen on every network interface.
        self._workspace = vowpalwabbit.Workspace(
            f"--no_daemon --quiet --oaa {len(workload.classes)} --probabilities --loss_function logistic"
        )
        self._classes = list(workload.classes)
        self._numbers = itemgetter(*workload.names)
        self._line = "| " + " ".join(f"{column}:%g" for column in range(workload.columns))

    def learn(self, event: Event, label: str) -> None:
        self._workspace.learn(f"{self._classes.index(label) + 1} {self._line % tuple(self._numbers(event))}")

    def decide(self, event: Event) -> Decision:
        chances = self._workspace.predict(self._line % tuple(self._numbers(event)))
        second, first = sorted(chances)[-2:]
        return self._classes[chances.index(first)], first, first - second < _UNSURE_MARGIN


def _river_linear(workload: Workload) -> Peer:
    from river import linear_model, preprocessing

    if len(workload.classes) == 2:
        return RiverLogistic(workload)
    return River(workload, preprocessing.StandardScaler() | linear_model.SoftmaxRegression())


def _river_forest(workload: Workload) -> Peer:
    from river import forest

    return River(workload, forest.AMFClassifier(seed=0))


PEERS: dict[str, Callable[[Workload], Peer]] = {
    "river-linear": _river_linear,
    "river-amf": _river_forest,
    "vw": VowpalWabbit,
}
"""Each imports its library when it is made, so that a process which is timed whole pays for one only."""
