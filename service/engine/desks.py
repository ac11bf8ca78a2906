"""Shares the asking between people and a machine.

Beside people, a machine gets the learning picks. For the figures it also gets their quizzes, and some random events.
Where people have no budget, it takes their place.
"""

from collections import Counter
from collections.abc import Callable, Iterable

import msgspec
import numpy as np

from labelsieve.ops.status import MachineStatus
from labelsieve.service.bookkeeping.budget import Budget, BudgetBooks
from labelsieve.service.bookkeeping.candidates import CandidateWindow
from labelsieve.service.bookkeeping.entry import Entry, MachineTurn
from labelsieve.service.bookkeeping.ledger import Ledger
from labelsieve.service.engine.asking import Asker
from labelsieve.service.quizzes.strata import Strata
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.settings import MachineOptions, Rate, Settings
from labelsieve.service.training.trainer import Trainer
from labelsieve.streams.messages import Request

_MOST_WANTED = 200


class MachineBooks(msgspec.Struct):
    budget: BudgetBooks = msgspec.field(default_factory=BudgetBooks)
    requests: dict[str, int] = {}


class Desks:
    def __init__(
        self,
        settings: Settings,
        books: MachineBooks,
        budget: Budget,
        counts: Counter[str],
        ledger: Ledger,
        window: CandidateWindow,
        strata: Strata,
        trainer: Trainer,
    ) -> None:
        self._settings, self._ledger, self._window = settings, ledger, window
        parts = ledger, window, strata, trainer, settings.requests.stop_when_sure
        machine_counts = books.requests = Counter(books.requests)
        self._beside: Asker | None = None
        if settings.machine_rate != Rate():
            terms = {"budget": settings.machine.budget, "machine": MachineOptions(), "advance": 0, "quiz_share": 0}
            own = Budget(settings.model_copy(update=terms), books.budget)
            self._beside = Asker(ledger.machine, own, machine_counts, *parts)
        desk, counts = (ledger.machine, machine_counts) if settings.machine_alone else (ledger.people, counts)
        self.main = Asker(desk, budget, counts, *parts, leaves_candidates=self._beside is not None)
        """It has the quizzes."""
        self._askers = [self.main, *filter(None, [self._beside])]

    @property
    def balance(self) -> float:
        return sum(asker.budget.balance for asker in self._askers)

    @property
    def machine_share(self) -> float:
        """Requests for each event, to a machine beside people."""
        return self._beside.budget.per_event if self._beside else 0.0

    def earn(self, events: int, now: float, batch: int | None) -> None:
        for asker in self._askers:
            asker.budget.earn(events, now, batch)

    def quiet_events(self, asked_lately: bool) -> float:
        return min(asker.quiet_events(asked_lately) for asker in self._askers)

    def ask(self, doubtful: Iterable[Entry], draw_quizzes: Callable[[], list[Entry]], now: float) -> list[Request]:
        """Quizzes come last: the estimates rely on picks that know nothing of them."""
        main, beside = self.main, self._beside
        first = main.ask_again(doubtful if main.asks_people else (), now) + main.ask_to_learn(now)
        second = beside.ask_again((), now) + beside.ask_to_learn(now) if beside else []
        return [*map(main.message, first + draw_quizzes()), *(entry.machine_request() for entry in second)]

    def consider(self, sampled: Scored, chance: float, position: int, random: np.random.Generator) -> None:
        """For each event that joins the uniform sample, which it had this chance of."""
        if self._has_room and random.random() * chance < self._settings.quiz_share * self.machine_share:
            if (entry := self._ledger.find(sampled.id, sampled.event)) is None:
                self._window.discard(sampled.id, sampled.event)
                entry = self._ledger.enter(sampled, "learn")
                entry.place = position
            self._want(entry, MachineTurn("spot", "wanted"))

    def shadow(self, quiz: Entry) -> None:
        if self._has_room:
            self._want(quiz, MachineTurn("quiz", "wanted"))

    def machine_status(self) -> MachineStatus | None:
        if (budget := self._settings.machine.budget) is None:
            return None
        asker = self._beside or self.main
        requests, balance = (0, 0.0) if asker.asks_people else (asker.counts.total(), asker.budget.balance)
        return MachineStatus(budget, requests, len(self._ledger.machine.open), balance)

    @property
    def _has_room(self) -> bool:
        return self._beside is not None and len(self._ledger.machine.wanted) < _MOST_WANTED

    def _want(self, entry: Entry, turn: MachineTurn) -> None:
        if self._beside and not self._beside.has_heard_of(entry):
            self._ledger.update(entry, machine=turn)
