"""The budget: a hard ceiling on requests, spent on the best candidates of each interval."""

import math
from collections.abc import Callable

import msgspec

from labelsieve.service.settings import Rate, Settings

_ROUNDING = 1e-9
_BANKED_SECONDS = 900
"""A rate saves up at most this long (or _LEAST_BANK requests), so downtime does not end in a flood of requests."""
_LEAST_BANK = 20
_RESERVE_SHARE = 0.015
"""Of all that was spent, this much may wait for better candidates."""
_MOST_RESERVE = 8
_REVISIT_SHARE = 0.2
"""Of the quizzes, unless a certificate, a baseline or a machine's accuracy needs them all."""
_GAMMA_MEMORY = 48
"""Gamma is a quantile of the ratios of this many intervals, or of fewer where each has many."""
_MOST_AT_ONCE = 256
_RECENT_EVENTS, _STEADY_BALANCE = 500, 2.0
"""With so many requests in hand, an immediate budget asks at exactly its rate."""


class DecayedRatio(msgspec.Struct, array_like=True):
    """A ratio of two sums that forget."""

    amount: float = 0.0
    events: float = 0.0

    def fade(self, half_lives: float) -> None:
        self.amount *= 0.5**half_lives
        self.events *= 0.5**half_lives

    @property
    def per_event(self) -> float | None:
        return self.amount / self.events if self.events > _ROUNDING else None


class BudgetBooks(msgspec.Struct):
    learning: float = 0.0
    quizzes: float = 0.0
    revisits: float = 0.0
    """For quizzes on past disagreements."""
    spent: int = 0
    clock: float | None = None
    interval_earned: float = 0.0
    interval_funds: float | None = None
    """The learning balance when the interval began. Spending no more keeps the ceiling true in event order too."""
    stratum_earned: float = 0.0
    history: list[tuple[float, list[float]]] = []
    """What recent intervals earned, with their best ratios."""
    gamma: float | None = None
    requested: DecayedRatio = msgspec.field(default_factory=DecayedRatio)
    earned: DecayedRatio = msgspec.field(default_factory=DecayedRatio)
    terms: tuple[float, float, float] | None = None
    """The share, the rate and the advance under which the balances were earned."""

    @classmethod
    def opening(cls, settings: Settings) -> BudgetBooks:
        for_quizzes = settings.advance * settings.quiz_share
        return cls(learning=settings.advance - for_quizzes, quizzes=for_quizzes)


class Budget:
    """Balances for learning and for quizzes. None ever goes below zero."""

    def __init__(self, settings: Settings, books: BudgetBooks) -> None:
        self._rate = settings.rate
        self._quiz_share = settings.quiz_share
        needs_all = settings.decisions.max_error or settings.baseline.field or settings.machine_rate != Rate()
        self._revisit_share = 0.0 if needs_all else _REVISIT_SHARE
        self._most_for_quizzes = settings.advance * settings.quiz_share + 3 if settings.quiz_share else 0
        self._bank = max(_LEAST_BANK, self._rate.per_second * _BANKED_SECONDS) if self._rate.per_second else math.inf
        self._quizzes_per_event = 0.0
        self._books = books
        terms, unspent = (self._rate.per_event, self._rate.per_second, settings.advance), settings.advance - books.spent
        if books.terms is None:
            self._cut_balance(max(unspent, self._bank))
        elif any(new < old for new, old in zip(terms, books.terms, strict=True)):
            self._cut_balance(max(unspent, 0))
        books.terms = terms

    @property
    def balance(self) -> float:
        return self._books.learning + self._books.quizzes + self._books.revisits

    @property
    def per_event(self) -> float:
        """Requests earned per event: known for a share, measured for a rate."""
        return min(self._books.earned.per_event or 1.0, 1.0) if self._rate.per_second else self._rate.per_event

    @property
    def interval_earned(self) -> float:
        return self._books.interval_earned

    @property
    def has_surplus(self) -> bool:
        return self._surplus(self._books.learning) >= 2

    @property
    def wants_leftovers(self) -> bool:
        """Whether to keep candidates that lost their interval: a rate earns even while no events come."""
        return self._rate.per_second > 0 or self.has_surplus

    @property
    def events_left_in_interval(self) -> float:
        """Under a share: until a whole learning request has been earned."""
        per_event = self._rate.per_event * (1 - self._quiz_share)
        return (1 - _ROUNDING - self._books.interval_earned) / per_event if per_event else math.inf

    @property
    def next_request(self) -> tuple[int | None, str]:
        """The most events or seconds until a learning request is paid for; None if none ever is."""
        books, rate = self._books, (self._rate.per_second or self._rate.per_event) * (1 - self._quiz_share)
        funds = books.learning if books.interval_funds is None else books.interval_funds
        # An interval that began without funds ends without a request.
        lacking = 0 if self.has_surplus else max(1 - books.interval_earned - _ROUNDING, 0) + (_whole(funds) < 1)
        unit = "seconds" if self._rate.per_second else "events"
        if not lacking:
            return 0, unit
        return (math.ceil(lacking / rate) if rate else None), unit

    def earn(self, events: int, now: float, batch: int | None = None) -> None:
        """`batch` is given where the events are several batches of that size."""
        books = self._books
        # What the quizzes could not use, while no events came or asking was paused, goes to learning.
        unused = max(books.quizzes - self._most_for_quizzes, 0.0)
        books.quizzes -= unused
        seconds, books.clock = 0.0 if books.clock is None else max(now - books.clock, 0.0), now
        offered = self._rate.per_event * events + self._rate.per_second * seconds
        for_quizzes = min(offered, self._bank) * self._quiz_share
        for_learning = offered * (1 - self._quiz_share) + unused
        for_revisits = self._revisit_share * for_quizzes if books.revisits < 1 else 0.0
        books.revisits, for_quizzes = books.revisits + for_revisits, for_quizzes - for_revisits
        self._quizzes_per_event = for_quizzes / max(events, 1)
        books.quizzes += for_quizzes
        books.stratum_earned += for_quizzes
        books.learning = max(books.learning, min(books.learning + for_learning, self._bank))
        books.interval_earned += for_learning
        if events and books.interval_funds is None:
            later_batches = max(events - (batch or events), 0) / events
            books.interval_funds = books.learning - later_batches * (for_learning - unused)
        books.requested.fade(offered / 1000)
        books.requested.events += events
        books.earned.fade(offered / 4)
        books.earned.amount += offered
        books.earned.events += events

    def learning_due(self, steered: bool) -> int | None:
        """How many learning requests can be paid for if an interval ends now; None while it goes on."""
        books = self._books
        if not steered:
            return _whole(books.learning)
        funds = books.learning if books.interval_funds is None else books.interval_funds
        if _whole(books.interval_earned) < 1 and self._surplus(funds) < 2:
            return None
        return min(_whole(funds), _MOST_AT_ONCE)

    def admit(self, ratios: list[float], steered: bool) -> int:
        """End the interval, and pay for the leading candidates whose margin / width is at most gamma."""
        books = self._books
        count = len(ratios)
        if steered and ratios:
            gamma = self._steered_gamma(ratios)
            forced = min(_whole(self._surplus(books.learning)), len(ratios))
            books.gamma = max([gamma, *ratios[:forced]])
            count = next((row for row, ratio in enumerate(ratios) if ratio > books.gamma), count)
        books.learning -= count
        self._spend(count)
        self._end_interval()
        return count

    @property
    def can_pay(self) -> bool:
        return _whole(self._books.learning) >= 1

    def pay(self) -> None:
        """For a learning request that is no candidate. The interval lasts that much longer."""
        books = self._books
        books.learning, books.interval_earned = books.learning - 1, max(books.interval_earned - 1, 0.0)
        books.interval_funds = books.interval_funds and min(books.interval_funds, books.learning)
        self._spend(1)

    def quiz_due(self, events_ahead: int) -> bool:
        """Whether the open stratum has earned its quiz, not counting `events_ahead` that it does not hold yet.

        One quiz stays in hand, so each is paid for before its stratum begins.
        """
        ahead = events_ahead * self._quizzes_per_event
        return _whole(self._books.quizzes - ahead) >= 2 and self._books.stratum_earned - ahead >= 0.5

    def end_stratum(self, events_ahead: int, paid: bool) -> None:
        self._books.stratum_earned = events_ahead * self._quizzes_per_event
        self._books.quizzes -= paid
        self._spend(paid)

    @property
    def revisit_due(self) -> bool:
        return _whole(self._books.revisits) >= 1

    def end_revisit(self, paid: bool) -> None:
        """If there was nothing to revisit, the other quizzes get its place."""
        self._books.revisits -= 1
        self._books.quizzes += not paid
        self._spend(paid)

    def _cut_balance(self, most: float) -> None:
        """What a larger budget has saved up is not a lower one's to spend."""
        books = self._books
        if self.balance > most + _ROUNDING:
            kept = most / self.balance
            books.learning, books.quizzes, books.earned = kept * books.learning, kept * books.quizzes, DecayedRatio()
            books.revisits *= kept
            self._end_interval()

    def _reserve(self) -> float:
        return min(_RESERVE_SHARE * self._books.spent, _MOST_RESERVE)

    def _surplus(self, balance: float) -> float:
        return balance - self._reserve()

    def _steered_gamma(self, ratios: list[float]) -> float:
        """The ratio at which recent intervals would have spent what they earned: more as the reserve fills."""
        books = self._books
        books.history.append((min(books.interval_earned, len(ratios)), ratios))
        while len(books.history) > _GAMMA_MEMORY or (
            len(books.history) > 1 and sum(len(seen) for _, seen in books.history[1:]) >= 8 * _GAMMA_MEMORY
        ):
            del books.history[0]
        fullness = min(max(books.learning - books.interval_earned, 0.0) / (self._reserve() + 1), 1.0)
        wanted = sum(earned for earned, _ in books.history) * (0.6 + 0.8 * fullness)
        seen = sorted(ratio for _, each in books.history for ratio in each)
        return seen[min(int(wanted), len(seen) - 1)]

    def _end_interval(self) -> None:
        self._books.interval_earned = 0.0
        self._books.interval_funds = None

    def _spend(self, count: int) -> None:
        self._books.spent += count
        self._books.requested.amount += count


class ImmediateBudget(Budget):
    """For a caller that needs a yes or a no for each event as it comes, so that no interval can be waited for."""

    def __init__(self, knows_classes: Callable[[], bool], settings: Settings, books: BudgetBooks) -> None:
        """Until two classes are known there is no margin to wait for, and it pays whenever it can."""
        super().__init__(settings, books)
        self._knows_classes = knows_classes

    @property
    def wants_leftovers(self) -> bool:
        return False

    def learning_due(self, steered: bool) -> int:
        return 1

    def admit(self, ratios: list[float], steered: bool) -> int:
        """Pay if the event's margin / width is among the smallest of recent events'. More in hand admits more."""
        books, ratio = self._books, min(ratios, default=math.inf)
        books.history = [*books.history[-_RECENT_EVENTS:], (0.0, [ratio])] if self._knows_classes() else []
        share = self._rate.per_event * (1 + books.learning / _STEADY_BALANCE) / 2
        wanted = sum(seen < ratio for _, (seen,) in books.history) <= share * len(books.history)
        return super().admit(ratios[: wanted and _whole(books.learning)], steered=False)


MakeBudget = Callable[[Settings, BudgetBooks], Budget]


def _whole(amount: float) -> int:
    return max(math.floor(amount + _ROUNDING), 0)
