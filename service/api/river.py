"""labelsieve's learner as one of river's active classifiers.

River wants a yes or a no for each event at once, where the daemon picks the best of a run of events. So this asks
when an event's margin / width is among the smallest of recent events.
"""

from collections import deque
from typing import Any

import msgspec
import numpy as np
from river import base
from river.active.base import ActiveLearningClassifier
from river.base.typing import ClfTarget

from labelsieve.service.api.events import to_json
from labelsieve.service.bookkeeping.ledger import Ledger, LedgerBooks
from labelsieve.service.bookkeeping.uniform_sample import SampleBooks, UniformSample
from labelsieve.service.engine.trainer import Trainer, TrainerBooks
from labelsieve.service.serving.fitted import Classifier
from labelsieve.service.serving.scorer_reports import Scored
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import SavedState, Store
from labelsieve.streams.errors import BadMessageError

_RECENT_EVENTS = 500
_MOST_PENDING = 200
_MOST_UNLEARNED = 64
_STEADY_BALANCE = 2.0
"""With this many requests in hand, the rule asks at exactly the budget's rate."""


class ActiveClassifier(ActiveLearningClassifier):
    """An active classifier for river's `query_one`, `learn_one` and `evaluate.progressive_val_score`.

    Parameters
    ----------
    budget
        The share of events to ask about, such as "3%". It is a ceiling, apart from the advance.
    advance
        Requests allowed at the start, on top of the budget.
    strategy
        "ntk" for the pool of models, or "frozen" for one kernel model, which is quicker.
    seed
        Seeds every random choice.

    """

    def __init__(self, budget: str = "3%", advance: int = 20, strategy: str = "ntk", seed: int = 0) -> None:
        settings = Settings.model_validate(
            {"budget": budget, "advance": advance, "seed": seed, "model": {"strategy": strategy}}
        )
        if settings.rate.per_second or strategy not in ("ntk", "frozen"):
            raise ValueError('the budget must be a share such as "3%", and the strategy "ntk" or "frozen"')
        self._model = _Model(settings)
        super().__init__(self._model, seed)
        self.budget, self.advance, self.strategy = budget, advance, strategy
        self._rate, self._balance = settings.rate.per_event, float(advance)
        self._ratios: deque[float] = deque(maxlen=_RECENT_EVENTS)

    def __str__(self) -> str:
        return type(self).__name__

    def _ask_for_label(self, x: dict[Any, Any], y_pred: dict[ClfTarget, float]) -> bool:
        event = _as_json(x)
        self._balance += self._rate
        self._model.observe(event)
        wanted = True
        if len(y_pred) > 1:
            self._ratios.append(self._model.ratio(event))
            share = self._rate * (1 + self._balance / _STEADY_BALANCE) / 2
            wanted = sum(ratio < self._ratios[-1] for ratio in self._ratios) <= share * len(self._ratios)
        if not wanted or self._balance < 1:
            return False
        self._balance -= 1
        self._model.pending.append(event)
        return True


class _Books(msgspec.Struct):
    ledger: LedgerBooks = msgspec.field(default_factory=LedgerBooks)
    sample: SampleBooks = msgspec.field(default_factory=SampleBooks)
    trainer: TrainerBooks = msgspec.field(default_factory=TrainerBooks)
    events: int = 0


class _Model(base.Classifier):
    """Learns whatever it is given. Labels wait for the next prediction, as several cost little more than one."""

    def __init__(self, settings: Settings) -> None:
        self.__setstate__((settings, SavedState(msgspec.msgpack.encode(_Books()), None, {}), [], []))

    def __setstate__(self, state: tuple[Settings, SavedState, list[ClfTarget], list[bytes]]) -> None:
        self._settings, self._saved, self._targets, pending = state
        self.pending = deque(pending, maxlen=_MOST_PENDING)
        self._books = books = msgspec.msgpack.decode(self._saved.books, type=_Books)
        self._store = Store(self._saved.entries)
        self._ledger = Ledger(self._settings.requests, books.ledger, self._store, lambda entry, earlier: None)
        self._sample = UniformSample(books.sample, self._store)
        self._trainer = Trainer(self._settings, books.trainer, self._ledger, self._sample, self._saved.model)
        self._fitted: Classifier | None = None
        self._unlearned = 0

    # River copies and pickles estimators. Their state is then the same bytes that the daemon stores.
    def __getstate__(self) -> tuple[Settings, SavedState, list[ClfTarget], list[bytes]]:
        entries = {key: value for key, value in (self._saved.entries | self._store.changes()).items() if value}
        self._saved = SavedState(
            msgspec.msgpack.encode(self._books), self._trainer.save() or self._saved.model, dict(entries)
        )
        return self._settings, self._saved, self._targets, list(self.pending)

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: ClfTarget) -> None:
        event = _as_json(x)
        requested = event in self.pending
        if requested:
            self.pending.remove(event)
        else:
            self.observe(event)
        if y not in self._targets:
            self._targets.append(y)
        identifier, label = str(self._books.ledger.next_serial), str(self._targets.index(y))
        self._ledger.adopt(identifier, event, label, "learn" if requested else "unrequested")
        self._unlearned += 1
        if self._unlearned >= _MOST_UNLEARNED:
            self._current()

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[ClfTarget, float]:
        event, fitted = msgspec.json.decode(_as_json(x)), self._current()
        if fitted is None:
            return {}
        (row,) = fitted.predict_encoded(fitted.encoding.encode([event])).outputs
        pairs = zip(fitted.classes, (row / row.sum()).tolist(), strict=True)
        return {self._targets[int(name)]: probability for name, probability in pairs}

    def observe(self, event: bytes) -> None:
        books = self._books
        books.events += 1
        if self._random().random() < UniformSample.share(books.events, self._settings.rate.per_event):
            self._sample.add(Scored(str(books.events), event, None, 1.0, 0.0), books.events - 1)

    def ratio(self, event: bytes) -> float:
        self._current()
        encoded = self._trainer.encode([event, *self.pending])
        ratios = self._trainer.sampler.rank(encoded[:1], encoded[1:], 1).ratios
        return float(ratios[0]) if len(ratios) else np.inf

    def _current(self) -> Classifier | None:
        trainer = self._trainer
        if self._unlearned or self._sample.refresh_due:
            trainer.catch_up(self._random())
            self._ledger.trim(lambda: (set(trainer.sampler.held().tolist()), ()))
            self._unlearned, self._fitted = 0, None
        if self._fitted is None and isinstance(fitted := trainer.fitted(), Classifier):
            self._fitted = fitted
        return self._fitted

    def _random(self) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, self._books.events, self._books.ledger.revision])


def _as_json(x: dict[Any, Any]) -> bytes:
    """In one order of features, so that an event is known again when its label comes."""
    try:
        return to_json(dict(sorted(((str(name), value) for name, value in x.items()), key=lambda pair: pair[0])))
    except BadMessageError as error:
        raise TypeError(error.detail) from None
