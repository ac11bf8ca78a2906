"""labelsieve's learner as one of river's active classifiers."""

from collections import deque
from functools import partial
from typing import Any

import msgspec
from river import base
from river.active.base import ActiveLearningClassifier
from river.base.typing import ClfTarget

from labelsieve.service.api.json_forms import to_json
from labelsieve.service.bookkeeping.budget import ImmediateBudget
from labelsieve.service.engine.loop import Loop
from labelsieve.service.serving.fitted import Fitted
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.base import Predictions
from labelsieve.streams.decoding.decoder import Answer
from labelsieve.streams.errors import BadMessageError

_MOST_OPEN, _MOST_AWAITED = 200, 10_000
_MOST_UNLEARNED, _ANY = 64, 2**62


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

    Examples
    --------
    >>> from river import datasets
    >>> model, labels, right = ActiveClassifier(budget="10%"), 0, 0
    >>> for x, y in datasets.Phishing().take(400):
    ...     prediction, ask = model.query_one(x)
    ...     right += prediction == y
    ...     if ask:
    ...         model.learn_one(x, y)
    ...         labels += 1
    >>> labels <= 60, right / 400 > 0.75
    (True, True)
    """

    def __init__(self, budget: str = "3%", advance: int = 20, strategy: str = "ntk", seed: int = 0) -> None:
        tables = {"model": {"strategy": strategy}, "labels": {"max_classes": _ANY}, "requests": {"max_open": _ANY}}
        settings = Settings.model_validate(
            tables | {"budget": budget, "advance": advance, "seed": seed, "quiz_share": 0}
        )
        if settings.rate.per_second or settings.model.recipe.rule != "usual":
            raise ValueError('the budget must be a share such as "3%", and the strategy "ntk" or "frozen"')
        self._model = _Model(settings)
        super().__init__(self._model, seed)
        self.budget, self.advance, self.strategy = budget, advance, strategy

    def __str__(self) -> str:
        return type(self).__name__

    def query_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> tuple[dict[ClfTarget, float], bool]:
        return self._model.query(_as_json(x))

    def _ask_for_label(self, x: dict[Any, Any], y_pred: dict[ClfTarget, float]) -> bool:
        return self.query_proba_one(x)[1]


class _Model(base.Classifier):
    """The count of events is the clock. Labels wait for the next prediction, to be learned together."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._count = settings, 0
        self._classes: list[ClfTarget] = []
        self._awaited: deque[tuple[bytes, str]] = deque(maxlen=_MOST_AWAITED)
        self._unlearned: list[Answer] = []
        self.__setstate__({"_loop": None})

    # River copies and pickles estimators. The loop then travels as the bytes that the daemon stores.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loop": self._loop.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        expiry = _MOST_OPEN / max(self._settings.rate.per_event, 1e-9)
        budget = partial(ImmediateBudget, lambda: len(self._classes) > 1)
        self._loop: Loop = Loop(self._settings, state["_loop"], budget=budget, expire_seconds=expiry)

    @property
    def _multiclass(self) -> bool:
        return True

    def query(self, event: bytes) -> tuple[dict[ClfTarget, float], bool]:
        self._count += 1
        served = self._caught_up().process([f"{self._count}"], [msgspec.json.decode(event)], self._count)
        requests = self._loop.take_requests()
        self._awaited += [(event, request.id) for request in requests]
        return self._by_class(self._loop.scorer.model.fitted, served), bool(requests)

    def learn_one(self, x: dict[Any, Any], y: ClfTarget) -> None:
        event = _as_json(x)
        if y not in self._classes:
            self._classes.append(y)
        if awaited := next((each for each in self._awaited if each[0] == event), None):
            self._awaited.remove(awaited)
        else:
            self._count += 1
        self._unlearned.append(Answer(awaited[1] if awaited else f"{self._count}", self._classes.index(y), event))
        if len(self._unlearned) >= _MOST_UNLEARNED:
            self._caught_up()

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[ClfTarget, float]:
        event, fitted = msgspec.json.decode(_as_json(x)), self._caught_up().learner.published_model().fitted
        return self._by_class(fitted, fitted.predict([event])) if fitted else {}

    def _by_class(self, fitted: Fitted | None, served: Predictions) -> dict[ClfTarget, float]:
        if fitted is None or served.values[0] is None:
            return {}
        pairs = zip(fitted.classes, (served.outputs[0] / served.outputs.sum()).tolist(), strict=True)
        return {self._classes[int(name)]: probability for name, probability in pairs}

    def _caught_up(self) -> Loop:
        answers, self._unlearned = self._unlearned, []
        if answers and (refusals := self._loop.answer(answers, self._count)):
            raise ValueError(refusals[0][1])
        return self._loop


def _as_json(x: dict[Any, Any]) -> bytes:
    """In one order of features, so that an event is known again when its label comes."""
    try:
        return to_json(dict(sorted(((str(name), value) for name, value in x.items()), key=lambda pair: pair[0])))
    except BadMessageError as error:
        raise TypeError(error.detail) from None
