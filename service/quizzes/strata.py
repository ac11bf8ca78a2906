"""Quiz drawing. The stream is cut into strata, and each has exactly one quiz, drawn with a known probability.

Where a stratum ends depends on the budget and the open requests, never on which event is in the lead. So the ceiling,
a pause or a restart only makes a stratum longer: every event keeps a chance, and the chance stays exact.
"""

from bisect import bisect_right

import msgspec
import numpy as np

from labelsieve.service.bookkeeping.ledger import Entry
from labelsieve.service.event_names import is_named
from labelsieve.service.serving.scorer_reports import Draw, Lot
from labelsieve.service.storage.tables import Store
from labelsieve.streams.messages import Value

_MOST_STRATA = 4096
_NEVER_MERGED = 512
"""The newest strata stay apart, for the figures on recent events."""


class Stratum(msgspec.Struct, omit_defaults=True, gc=False):
    start: int = 0
    lot: Lot = msgspec.field(default_factory=Lot)
    known_residual: float = 0.0
    """Loss less expected loss, summed over its answered learning requests."""
    known_mistakes: int = 0
    known_labels: int = 0
    quiz_id: str | None = None
    weight: float = 0.0
    """One over the quiz's probability."""
    prediction: Value | None = None
    expected_loss: float = 1.0
    on_target: bool = False

    def holds(self, position: int | None) -> bool:
        return position is not None and self.start <= position < self.start + self.lot.events


class StrataBooks(msgspec.Struct):
    open: Stratum = msgspec.field(default_factory=Stratum)


class Strata:
    def __init__(self, books: StrataBooks, store: Store) -> None:
        self._books = books
        self._table = store.table("stratum", Stratum)
        self._leader = store.table("leader", Draw)
        self.closed = sorted(self._table.rows(), key=lambda stratum: stratum.start)
        self.unpredicted = sum(stratum.lot.unpredicted for stratum in (*self.closed, self.open))

    @property
    def open(self) -> Stratum:
        return self._books.open

    @property
    def leader(self) -> Draw | None:
        """The event that would be the quiz if the open stratum ended now."""
        return self._leader.get("")

    def extend(self, lot: Lot, draw: Draw | None, random: np.random.Generator) -> None:
        self.open.lot += lot
        self.unpredicted += lot.unpredicted
        if draw and (self.leader is None or random.random() * self.open.lot.mass < lot.mass):
            self._leader[""] = draw

    def close(self, name: str) -> float:
        """Make the leader the stratum's quiz, under its name in the ledger, and return the probability that it had."""
        stratum, draw = self.open, self._leader.pop("")
        stratum.quiz_id, stratum.weight = name, stratum.lot.mass / draw.mass
        stratum.prediction, stratum.expected_loss = draw.scored.prediction, draw.scored.expected_loss
        stratum.on_target = draw.on_target
        self.closed.append(stratum)
        self._table[str(stratum.start)] = stratum
        self._books.open = Stratum(start=stratum.start + stratum.lot.events)
        return 1 / stratum.weight

    def recount(self, entry: Entry, earlier_label: Value | None) -> None:
        """Follow a change in a learning request's label. Its loss is known exactly, so it needs no weight."""
        if entry.position is None:
            return
        stratum = self.open
        if entry.position < stratum.start:
            index = bisect_right(self.closed, entry.position, key=lambda stratum: stratum.start) - 1
            if index < 0:
                return
            stratum = self.closed[index]
            self._table.touch(str(stratum.start))
        for label, sign in ((earlier_label, -1), (entry.label, 1)):
            if isinstance(label, str) and entry.prediction is not None:
                wrong = label != entry.prediction
                stratum.known_residual += sign * (wrong - entry.expected_loss)
                stratum.known_mistakes += sign * wrong
                stratum.known_labels += sign

    def thin(self, random: np.random.Generator) -> list[str | None]:
        """Bound the number of strata by merging small neighbours. Returns the ids that are no longer quizzes."""
        released: list[str | None] = []
        while len(self.closed) > _MOST_STRATA:
            sizes = np.array([stratum.lot.events for stratum in self.closed[:-_NEVER_MERGED]])
            index = int((sizes[:-1] + sizes[1:]).argmin())
            first, second = self.closed[index : index + 2]
            lot = first.lot + second.lot
            kept, dropped = (first, second) if random.random() * lot.events < first.lot.events else (second, first)
            merged = msgspec.structs.replace(
                kept,
                start=first.start,
                lot=lot,
                known_residual=first.known_residual + second.known_residual,
                known_mistakes=first.known_mistakes + second.known_mistakes,
                known_labels=first.known_labels + second.known_labels,
                weight=kept.weight * lot.events / kept.lot.events,
            )
            self.closed[index : index + 2] = [merged]
            self._table[str(first.start)] = merged
            del self._table[str(second.start)]
            released.append(dropped.quiz_id)
        return released

    def erase(self, identifier: str) -> None:
        """Its stratum is left with an unanswered quiz; an open one draws again from the events to come."""
        if self.leader and is_named(identifier, self.leader.scored.id, self.leader.scored.event):
            del self._leader[""]
        for stratum in self.closed:
            if stratum.quiz_id == identifier:
                stratum.quiz_id = None
                self._table.touch(str(stratum.start))
