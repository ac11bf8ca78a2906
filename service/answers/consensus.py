"""Gives an entry the label that its votes support, and says how far to trust it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from labelsieve.learners.crowd.reliability import UNKNOWN
from labelsieve.learners.crowd.weighing import evidence
from labelsieve.learners.risk.interval import Interval
from labelsieve.ops.status import Labeller
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import Store
from labelsieve.streams.messages import Origin, Output, Value, Vote, Voter

_SURE_ENOUGH = 0.9
"""A label that is so likely to be sound counts in full. Where the judge is weak, even flawless people get no more."""
_MACHINE_TRUST = 0.7
"""A machine's mistakes come in families, which bear each other out."""
_LEAST_TRUST, _LEAST_CHANGE = 0.02, 0.1
_SURELY_WORSE, _MUCH_WORSE = 0.05, 0.15
_LEAST_TO_LEARN = 0.15
"""For a model that cannot weigh its labels."""


class Standing(msgspec.Struct, array_like=True):
    """What the last review found out about a labeller."""

    reliability: float
    accuracy: Interval
    recent_accuracy: Interval


class Finding(NamedTuple):
    """Of a review, about one vote. See `Weighed`."""

    right: float
    sound: float
    reliability: float


class Agreed(NamedTuple):
    label: Value
    right: float
    sound: float


class Consensus:
    """People outrank a machine, and an outcome outranks both. The label is always among the votes, or their median."""

    def __init__(self, settings: Settings, store: Store, ledger: Ledger, outbox: list[Output]) -> None:
        self._ledger, self._outbox = ledger, outbox
        self._is_weighed = settings.task == "classification" and not settings.model.recipe.self_contained
        self._standings = store.table("labeller", Standing)

    def standing(self, voter: Voter) -> Standing | None:
        return self._standings.get(_key(voter)) if self._standings.data else None

    def rate(self, voter: Voter, standing: Standing | None) -> None:
        if standing:
            self._standings[_key(voter)] = standing
        else:
            self._standings.pop(_key(voter), None)

    def labellers(self) -> list[Labeller]:
        found = [
            (voter, count, self.standing(voter) if voter[1] == "person" else None)
            for voter, count in self._ledger.voters.most_common()
        ]
        rated = [(count, standing.accuracy.estimate) for _, count, standing in found if standing]
        answers, right = sum(count for count, _ in rated), sum(count * accuracy for count, accuracy in rated)
        labellers = []
        for voter, count, standing in found:
            if standing is None or answers == count:
                labellers.append(Labeller(*voter, count))
                continue
            others = (right - count * standing.accuracy.estimate) / (answers - count)
            recent, high = standing.recent_accuracy, min(standing.recent_accuracy.high, standing.accuracy.high)
            suspect = high < others - _SURELY_WORSE and recent.estimate < others - _MUCH_WORSE
            labellers.append(Labeller(*voter, count, standing.accuracy, standing.recent_accuracy, suspect))
        return labellers

    def record(self, entry: Entry, votes: tuple[Vote, ...], written: bool = False, **changes: Any) -> None:
        """Give the entry these votes. Unless its example is `written` already, that follows."""
        named = any(vote.labeller is not None or vote.source != "person" for vote in votes)
        self._ledger.update(entry, votes=votes, weighed=not named, **self._settled(votes, {}), **changes)
        if not written:
            self._outbox.append(entry.example())

    def revise(self, entry: Entry, findings: Mapping[Voter, Finding]) -> None:
        """After a review of its votes."""
        found, label = self._settled(entry.votes, findings), entry.label
        same = (found["label"], found["verdict"]) == (label, entry.verdict)
        if not (same and entry.weighed and abs(found["trust"] - entry.trust) < _LEAST_CHANGE):
            self._ledger.update(entry, weighed=True, **found)
        if entry.label != label:
            self._outbox.append(entry.example())

    def agreed(self, votes: Sequence[Vote], findings: Mapping[Voter, Finding]) -> Agreed:
        """From the votes alone: the judge has no say. Between equals, the later one wins."""
        known = [found.reliability if (found := self._about(vote.voter, findings)) else None for vote in votes]
        if known == [None]:
            return Agreed(votes[0].label, 1.0, 1.0)
        reliabilities = np.array([UNKNOWN if each is None else each for each in known])
        if not isinstance(votes[0].label, str):
            return _middle(votes, reliabilities.tolist())
        classes, logits = max(len(self._ledger.class_labels), len(votes), 2), dict[Any, float]()
        for vote, weight in zip(votes[::-1], evidence(reliabilities, 1 / classes)[::-1].tolist(), strict=True):
            logits[vote.label] = logits.get(vote.label, 0.0) + weight
        label = max(logits, key=logits.__getitem__)
        rivals = sum(math.exp(each - logits[label]) for each in logits.values())
        right = 1 / (rivals + (classes - len(logits)) * math.exp(-logits[label]))
        return Agreed(label, right, -right * math.expm1(-logits[label]))

    def _about(self, voter: Voter, findings: Mapping[Voter, Finding]) -> Finding | Standing | None:
        return findings.get(voter) or self.standing(voter)

    def _settled(self, votes: Sequence[Vote], findings: Mapping[Voter, Finding]) -> dict[str, Any]:
        by_source: dict[Origin, list[Vote]] = {}
        for vote in votes:
            if vote.stands:
                by_source.setdefault(vote.source, []).append(vote)
        deciding = by_source.get("person") or by_source.get("machine")
        agreed = deciding and self.agreed(deciding, findings)
        verdict = agreed.label if agreed and "person" in by_source else None
        if outcomes := by_source.get("outcome"):
            return {"label": outcomes[-1].label, "verdict": verdict, "trust": 1.0}
        if not (deciding and agreed):
            return {"label": None, "verdict": None, "trust": 1.0}
        label, _, sound = judged(deciding, findings) if findings else agreed
        trust = min(sound / _SURE_ENOUGH, 1.0) * (_MACHINE_TRUST if verdict is None else 1.0)
        trust = max(round(trust, 2), _LEAST_TRUST) if self._is_weighed else float(sound >= _LEAST_TO_LEARN)
        return {"label": label, "verdict": verdict, "trust": trust}


def judged(votes: Sequence[Vote], findings: Mapping[Voter, Finding]) -> Agreed:
    """With the judge's opinion, which is in the findings."""
    if not isinstance(votes[0].label, str):
        return _middle(votes, [findings[vote.voter].sound for vote in votes])
    best = max(reversed(votes), key=lambda vote: findings[vote.voter].right)
    return Agreed(best.label, *findings[best.voter][:2])


def _middle(votes: Sequence[Vote], chances: Sequence[float]) -> Agreed:
    """The median of the numbers that are not much less believable than the best."""
    best = max(chances)
    kept = [vote.label for vote, chance in zip(votes, chances, strict=True) if 2 * chance >= best]
    return Agreed(np.median(np.array(kept), axis=0).tolist(), best, best)


def _key(voter: Voter) -> str:
    return f"{voter[1]}/{voter[0] or ''}"
