"""Quizzes on past events where the current model disagrees with what was served: the only ones that have regret."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from labelsieve.learners.interface import Floats
from labelsieve.learners.risk.paired import levelling_chances
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.bookkeeping.uniform_sample import Sampled
from labelsieve.service.quizzes.rescored import Retained
from labelsieve.service.storage.tables import Store

_MOST_KEPT = 512


class Revisit(msgspec.Struct, array_like=True):
    quiz_id: str
    arrival: int
    """Of its row in the sample."""


class Revisits:
    """Disagreements come and go as the model learns. Each draw favours those that have had the least chance so far."""

    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._ledger, self._table = ledger, store.table("revisit", Revisit)
        self._chances = store.table("chances", dict[int, float])

    def entries(self) -> list[tuple[Revisit, Entry]]:
        """In the order of asking."""
        found = ((row, self._ledger.get(row.quiz_id)) for row in self._table.rows())
        return sorted(((row, entry) for row, entry in found if entry), key=lambda each: each[1].serial)

    def chances(self, rows: Sequence[Revisit] | Sequence[Sampled]) -> Floats:
        """What such an event has had in all draws together."""
        known = self._chances.get("", {})
        return np.array([known.get(row.arrival, 0.0) for row in rows])

    def draw(
        self,
        sample: Retained,
        spreads: Floats,
        earlier_spreads: Floats,
        ask: Callable[[Sampled], Entry],
        random: np.random.Generator,
    ) -> Entry | None:
        """`spreads` say how much the rows disagree, and `earlier_spreads` the same of `entries()`."""
        earlier, chances = [row for row, _ in self.entries()], self.chances(sample.rows)
        free = np.flatnonzero((spreads > 0) & np.array([entry is None for entry in sample.entries], np.bool_))
        if not len(free):
            return None
        level = levelling_chances(sample.weights[free], spreads[free], chances[free])
        added = (level * spreads[free] - chances[free]).clip(min=0)
        pick = int((random.standard_exponential(len(free)) / (sample.weights[free] * added + 1e-300)).argmin())
        # Those asked before go on collecting the chances that they would have had, or they would weigh too much.
        raised = np.maximum(np.append(chances, self.chances(earlier)), level * np.append(spreads, earlier_spreads))
        arrivals = [row.arrival for row in sample.rows] + [row.arrival for row in earlier]
        self._chances[""] = {arrival: each for arrival, each in zip(arrivals, raised.tolist(), strict=True) if each}
        row = sample.rows[free[pick]]
        entry = ask(row)
        self._ledger.update(entry, probability=min(added.item(pick), 1.0), retrospective=True, revisit=True)
        self._table[entry.id] = Revisit(entry.id, row.arrival)
        for _, oldest in self.entries()[:-_MOST_KEPT]:
            self._ledger.update(oldest, revisit=False)
            del self._table[oldest.id]
        return entry

    def erase(self, name: str) -> None:
        self._table.pop(name, None)
