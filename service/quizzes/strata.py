"""Quiz drawing. The stream is cut into strata, and each has a quiz, drawn with a known probability.

Where a stratum ends depends on the budget and the open requests, never on which event is in the lead. So the ceiling,
a pause or a restart only makes a stratum longer: every event keeps a chance, and the chance stays exact. A very long
one, such as a file that came at once, gets further quizzes as they are earned.
"""

from bisect import bisect_right
from itertools import accumulate, takewhile

import msgspec
import numpy as np

from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.event_names import is_named
from labelsieve.service.serving.remarks import Guess, Remarks, Tally, add_tallies, tally_of
from labelsieve.service.serving.scorer_reports import Draw, Lot, Report
from labelsieve.service.storage.tables import Store
from labelsieve.streams.messages import Value

_MOST_STRATA = 4096
"""And no more quizzes than that."""
_NEVER_MERGED = 512
"""The newest quizzes stay, for the figures on recent events."""
_THIN = 4
"""A closed stratum gets the next quiz if each of its own stands for so many times the events of the open one."""


class Drawn(msgspec.Struct, omit_defaults=True, gc=False):
    """A quiz, with what was served for it."""

    quiz_id: str | None = None
    weight: float = 0.0
    """One over its probability."""
    prediction: Value | None = None
    expected_loss: float = 1.0
    on_target: bool = False
    remarks: Remarks = Remarks()
    stakes: list[float] = []
    evenness: float = 1.0
    number: int = 0
    """In the order of drawing."""


class Stratum(Drawn, omit_defaults=True, gc=False):
    start: int = 0
    lot: Lot = msgspec.field(default_factory=Lot)
    known_residual: float = 0.0
    """Loss less expected loss, summed over its answered learning requests."""
    known_labels: int = 0
    further: list[Drawn] = []
    """Drawn later, uniformly, from its sampled events."""

    @property
    def end(self) -> int:
        return self.start + self.lot.events

    @property
    def quizzes(self) -> list[Drawn]:
        return [self, *self.further]

    def holds(self, position: int | None) -> bool:
        return position is not None and self.start <= position < self.end


class StrataBooks(msgspec.Struct):
    open: Stratum = msgspec.field(default_factory=Stratum)
    drawn: int = 0
    tallies: dict[str, Tally] = {}
    """By class, over all strata."""
    baseline_tallies: dict[str, Tally] = {}


class Strata:
    def __init__(self, books: StrataBooks, store: Store) -> None:
        self.books = books
        self._table = store.table("stratum", Stratum)
        self._leader = store.table("leader", Draw)
        self.closed = sorted(self._table.rows(), key=lambda stratum: stratum.start)
        if self.closed:
            # The books may be lost while the rows are not.
            books.open.start = max(books.open.start, self.closed[-1].end)
        self.unpredicted = sum(stratum.lot.unpredicted for stratum in (*self.closed, self.open))
        self.automatic = sum(stratum.lot.automatic for stratum in (*self.closed, self.open))
        books.drawn = max([books.drawn, *(each.number for stratum in self.closed for each in stratum.quizzes)])
        if not books.tallies:
            # Format 1 has none, and books can be lost. The quizzes stand in for the events so far.
            guesses = [(each, each.prediction) for each in self.closed if isinstance(each.prediction, str)]
            books.tallies = tally_of(
                (Guess(said, 1 - each.expected_loss, None, 0), each.weight) for each, said in guesses
            )

    @property
    def open(self) -> Stratum:
        return self.books.open

    @property
    def leader(self) -> Draw | None:
        """The event that would be the quiz if the open stratum ended now."""
        return self._leader.get("")

    def extend(self, lot: Lot, draw: Draw | None, random: np.random.Generator) -> None:
        self.open.lot += lot
        self.unpredicted += lot.unpredicted
        self.automatic += lot.automatic
        if draw and (self.leader is None or random.random() * self.open.lot.mass < lot.mass):
            self._leader[""] = draw

    def tally(self, report: Report, most_names: int) -> None:
        add_tallies(self.books.tallies, report.tallies, most_names)
        add_tallies(self.books.baseline_tallies, report.baseline_tallies, most_names)

    def close(self, name: str) -> float:
        """Make the leader the stratum's quiz, under its name in the ledger, and return the probability that it had."""
        stratum, draw = self.open, self._leader.pop("")
        self._fill(stratum, name, stratum.lot.mass / draw.mass, draw)
        self.closed.append(stratum)
        self._table[str(stratum.start)] = stratum
        self.books.open = Stratum(start=stratum.end)
        return 1 / stratum.weight

    def thinly_quizzed(self) -> list[Stratum]:
        """The recent strata that need a quiz more than the open one does, neediest first."""

        def stretch(stratum: Stratum) -> float:
            return stratum.lot.events / (1 + len(stratum.further))

        least = max(_THIN * self.open.lot.events, 1)
        return sorted((each for each in self._newest() if stretch(each) > least), key=stretch, reverse=True)

    def add_quiz(self, stratum: Stratum, draw: Draw, name: str) -> float:
        """As `close`, for an event that was drawn uniformly from a closed stratum."""
        stratum.further.append(self._fill(Drawn(), name, stratum.lot.events, draw))
        self._table.touch(str(stratum.start))
        return 1 / stratum.lot.events

    def recount(self, entry: Entry, verdict: Value | None, sign: int) -> None:
        """Count a learning request's answer in, or with -1 out. Its loss is known exactly, so it needs no weight."""
        if entry.position is None or entry.prediction is None or not isinstance(verdict, str):
            return
        stratum = self.open
        if entry.position < stratum.start:
            index = bisect_right(self.closed, entry.position, key=lambda stratum: stratum.start) - 1
            if index < 0:
                return
            stratum = self.closed[index]
            self._table.touch(str(stratum.start))
        stratum.known_residual += sign * ((verdict != entry.prediction) - entry.expected_loss)
        stratum.known_labels += sign

    def thin(self, random: np.random.Generator) -> list[str | None]:
        """Bound the number of quizzes by dropping those that stand for the fewest events. Returns their ids."""
        released: list[str | None] = []
        for _ in range(sum(1 + len(stratum.further) for stratum in self.closed) - _MOST_STRATA):
            old = self.closed[: -len(self._newest())] or self.closed
            sizes, further = np.array([(stratum.lot.events, len(stratum.further)) for stratum in old]).T
            merged_sizes = np.append(np.where(further[:-1] + further[1:], np.inf, sizes[:-1] + sizes[1:]), np.inf)
            thinned_sizes, index = np.where(further, sizes / further.clip(min=1), np.inf), int(merged_sizes.argmin())
            if thinned_sizes.min() <= merged_sizes[index]:
                stratum = old[int(thinned_sizes.argmin())]
                if stratum.further:
                    released.append(stratum.further.pop().quiz_id)
                    self._table.touch(str(stratum.start))
                continue
            first, second = self.closed[index : index + 2]
            lot = first.lot + second.lot
            kept, dropped = (first, second) if random.random() * lot.events < first.lot.events else (second, first)
            merged = msgspec.structs.replace(
                kept,
                start=first.start,
                lot=lot,
                known_residual=first.known_residual + second.known_residual,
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
            for drawn in stratum.quizzes:
                if drawn.quiz_id == identifier:
                    drawn.quiz_id, drawn.remarks = None, Remarks()
                    self._table.touch(str(stratum.start))

    def _newest(self) -> list[Stratum]:
        counts = accumulate(1 + len(stratum.further) for stratum in reversed(self.closed))
        return self.closed[-1 - sum(1 for _ in takewhile(lambda count: count < _NEVER_MERGED, counts)) :]

    def _fill(self, drawn: Drawn, name: str, weight: float, draw: Draw) -> Drawn:
        self.books.drawn += 1
        drawn.quiz_id, drawn.weight, drawn.number = name, weight, self.books.drawn
        drawn.prediction, drawn.expected_loss = draw.scored.prediction, draw.scored.expected_loss
        drawn.on_target, drawn.remarks = draw.on_target, draw.scored.remarks
        drawn.stakes, drawn.evenness = draw.stakes, draw.evenness
        return drawn
