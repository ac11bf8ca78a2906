"""Precision, recall and cost: the classes' hits and misses, with the served model's beliefs as control variates."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk import counts
from labelsieve.learners.risk.interval import Interval
from labelsieve.learners.risk.quiz_estimators import UNANSWERED
from labelsieve.service.serving.remarks import Guess, Tally, add_tallies, tally_of
from labelsieve.streams.messages import Value

_LEAST_SHARE, _MOST_FAVOUR = 0.25, 20.0
_FEWEST_SAMPLED = 200


def class_favours(classes: Sequence[str], served: Sequence[Value | None]) -> tuple[float, ...]:
    """A class that is seldom predicted gets quizzes as if it had a quarter of an even share. Empty if none needs it."""
    said = Counter(each for each in served if isinstance(each, str))
    if said.total() < _FEWEST_SAMPLED or not classes:
        return ()
    wanted = _LEAST_SHARE * said.total() / len(classes)
    favours = tuple(min(max(wanted / (said[name] + 1), 1.0), _MOST_FAVOUR) for name in classes)
    return favours if max(favours) > 1 else ()


class Confusion:
    """Of one model's predictions that were not null, over the whole stream."""

    def __init__(
        self,
        tallies: Mapping[str, Tally],
        learned: Sequence[tuple[Guess, str]],
        asked: Sequence[tuple[Guess | None, Value | None]],
        weights: Floats,
    ) -> None:
        """Guesses with their labels: of the learning requests, which count exactly, and of the quizzes."""
        self._said = {name: tally.said for name, tally in tallies.items()}
        self._unknown = dict(tallies)
        add_tallies(self._unknown, tally_of((guess, -1.0) for guess, _ in learned))
        self._known = Counter((guess.said, label) for guess, label in learned)
        rows = [row for row, (guess, _) in enumerate(asked) if guess and weights[row]]
        guessed = [guess for row in rows if (guess := asked[row][0])]
        self._codes = {name: code for code, name in enumerate(self._unknown)}
        self._weights, self._labels = weights[rows], self._coded([asked[row][1] for row in rows])
        self._guessed, self._rivals = self._coded([g.said for g in guessed]), self._coded([g.rival for g in guessed])
        self._chances, self._rival_chances = np.array([(g.chance, g.rival_chance) for g in guessed]).reshape(-1, 2).T

    @property
    def events(self) -> float:
        return sum(self._said.values())

    def precision(self, name: str) -> Interval | None:
        said = self._said.get(name, 0)
        return self._hits(name).scaled(1 / said).clipped(0, 1) if said >= 0.5 else None

    def recall(self, name: str) -> Interval | None:
        return counts.share_of_both(self._hits(name), self._missed({name}))

    def error(self) -> Interval | None:
        if not self.events:
            return None
        unknown = self._unknown.values()
        known = sum(count for (said, label), count in self._known.items() if said != label)
        wrong = self._count(self._labels != self._guessed, 1 - self._chances, np.ones(len(self._labels), np.bool_))
        found = wrong(sum(each.said - each.hits for each in unknown), sum(each.said for each in unknown))
        return found.scaled(1 / self.events, known / self.events).clipped(0, 1)

    def cost(self, costs: Mapping[str, float]) -> Interval | None:
        """For each event. `costs` has every class that is known."""
        if not self.events:
            return None
        groups = {cost: {name for name in costs if costs[name] == cost} for cost in costs.values()}
        parts = [self._missed(names).scaled(cost / self.events) for cost, names in groups.items()]
        return counts.total(parts)

    def _hits(self, name: str) -> Interval:
        code, unknown = self._codes.get(name, -2), self._unknown.get(name, Tally())
        hits = self._count(self._labels == code, self._chances, self._guessed == code)
        return hits(unknown.hits, unknown.said).scaled(1, self._known[name, name])

    def _missed(self, names: Collection[str]) -> Interval:
        """The events of these classes for which another was predicted."""
        codes = [self._codes[name] for name in names if name in self._codes]
        # A lone class cannot be missed where it is predicted.
        elsewhere = ~np.isin(self._guessed, codes) | (len(names) > 1)
        events = sum(each.said for name, each in self._unknown.items() if name not in names or len(names) > 1)
        found = np.isin(self._labels, codes) & (self._labels != self._guessed)
        missed = self._count(found, np.isin(self._rivals, codes) * self._rival_chances, elsewhere)
        known = sum(count for (said, label), count in self._known.items() if label in names and said != label)
        return missed(sum(self._unknown.get(name, Tally()).missed for name in names), events).scaled(1, known)

    def _count(self, found: np.ndarray, beliefs: np.ndarray, among: np.ndarray) -> Callable[[float, float], Interval]:
        outcomes = np.where(self._labels == -1, UNANSWERED, found)[among]
        return lambda believed, events: counts.count_of(
            self._weights[among], outcomes, beliefs[among], believed, events
        )

    def _coded(self, names: Sequence[Value | None]) -> np.ndarray:
        codes = self._codes
        return np.array([-1 if name is None else codes.setdefault(str(name), len(codes)) for name in names], np.int64)
