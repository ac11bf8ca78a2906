"""Carries out the changes to many votes at once. Votes are set aside and never deleted, so each can be undone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from labelsieve.service.answers.consensus import Consensus
from labelsieve.service.bookkeeping.entry import Entry
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.class_changes import ClassChanges
from labelsieve.streams.decoding.class_labels import spelling
from labelsieve.streams.errors import BadMessageError
from labelsieve.streams.messages import Vote
from labelsieve.streams.orders import Rename, Retire, Retract


@dataclass
class Orders:
    ledger: Ledger
    consensus: Consensus
    classes: ClassChanges
    has_people: bool
    """Whether there is a budget to ask them."""
    has_machine: bool

    def retract(self, order: Retract) -> None:
        """Only quizzes are asked again. To learn from, a new event is as good."""
        self._revise(order.applied_to, lambda entry: entry.is_quiz)

    def change_class(self, order: Rename | Retire) -> None:
        """Raises BadMessageError, and changes nothing, if that cannot be done. Call `follow_classes` next."""
        key, books = self.classes.key, self.classes.books
        voted = {vote.label for entry in self.ledger.by_age() for vote in entry.votes if isinstance(vote.label, str)}
        known = {key(name): name for name in (*voted, *self.classes.named)}
        name = spelling(order.old if isinstance(order, Rename) else order.name)
        if key(name) not in (*known, *books.renamed, *books.retired):
            raise BadMessageError("bad_change", f"there is no class {name!r}")
        if isinstance(order, Rename) and key(order.new) != key(name):
            if key(name) not in known and key(self.classes.current(name)) != key(order.new):
                raise BadMessageError("bad_change", f"{name!r} is now called {self.classes.current(name)!r}")
            order = replace(order, new=known.get(key(order.new), order.new))
        self.classes.apply(order)

    def follow_classes(self) -> None:
        current, is_retired = cache(self.classes.current), cache(self.classes.is_retired)

        def followed(vote: Vote) -> Vote:
            return replace(vote, label=(label := current(str(vote.label))), retired=is_retired(label))

        self._revise(followed, lambda _: True)

    def _revise(self, change: Callable[[Vote], Vote], is_asked_again: Callable[[Entry], bool]) -> None:
        ledger = self.ledger
        for entry in ledger.by_age():
            if (votes := tuple(map(change, entry.votes))) == entry.votes:
                continue
            verdict, machine_label = entry.verdict, entry.machine_label
            self.consensus.record(entry, votes)
            for desk, before, after, is_paid in (
                (ledger.people, verdict, entry.verdict, self.has_people),
                (ledger.machine, machine_label, entry.machine_label, self.has_machine and verdict is None),
            ):
                if after is not None and entry.id in desk.wanted:
                    ledger.move(entry, desk, "closed")
                elif before is not None and after is None and is_paid and entry.id not in desk.open:
                    ledger.move(entry, desk, "wanted" if is_asked_again(entry) else "closed")
