"""The whole loop for a Python program: events in, predictions and requests out, labels back."""

import time
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import msgspec

from labelsieve.ops.status import LearnerStatus
from labelsieve.service.api.events import EventReader, Given, to_json
from labelsieve.service.api.model import Model, portable_settings
from labelsieve.service.engine.loop import Loop
from labelsieve.service.settings import Settings
from labelsieve.service.storage.sealed_files import read_sealed, write_sealed
from labelsieve.service.storage.tables import SavedState
from labelsieve.service.target_file import read_targets
from labelsieve.streams.decoding.decoder import Answer, Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Prediction

_NOT_SAVED = {"kafka", "http", "log", "data_dir", "device"}


class LabelRequest(NamedTuple):
    """An event whose label is wanted. Answer it by its `id`.

    >>> sieve = Sieve()
    >>> _ = sieve.process([{"id": "e1", "size": 3}])
    >>> sieve.take_requests()
    [LabelRequest(id='e1', kind='learn', event={'id': 'e1', 'size': 3}, probability=None)]
    """

    id: str
    kind: str
    """`learn` or `quiz`."""
    event: Event
    probability: float | None = None


class _Saved(msgspec.Struct):
    settings: str
    state: SavedState
    requests: list[LabelRequest]
    numbered: int
    taught: int = 0


class Sieve:
    """Takes the daemon's settings as keywords, such as `budget="3%"`, and reads none from the environment.

    It is for one thread at a time. `clock` gives the seconds by which a rate such as `1000/day` earns.

    >>> sieve = Sieve(budget="10%")
    >>> predictions = sieve.process({"size": row * 37 % 100} for row in range(100))
    >>> sieve.learn({each.id: "large" if each.event["size"] > 50 else "small" for each in sieve.take_requests()})
    >>> sieve.process([{"size": 80}])[0].prediction
    'large'
    """

    def __init__(self, *, clock: Callable[[], float] = time.time, **settings: Any) -> None:
        self._open(Settings(**settings), clock, None)

    @classmethod
    def load(cls, path: str | PathLike[str], *, clock: Callable[[], float] = time.time, device: str = "cpu") -> Self:
        """Go on from where `save` was called, with the same settings, balance and open requests."""
        saved = read_sealed(Path(path), "state", _Saved)
        sieve = cls.__new__(cls)
        sieve._open(Settings.model_validate_json(saved.settings).model_copy(update={"device": device}), clock, saved)
        return sieve

    def _open(self, settings: Settings, clock: Callable[[], float], saved: _Saved | None) -> None:
        self._settings, self._clock = settings, clock
        self._reader = EventReader(settings.events)
        self._decoder, self._loop = (
            Decoder(settings.events),
            Loop(settings, saved.state if saved else None, read_targets(settings.targets)),
        )
        self._requests = saved.requests if saved else []
        self._numbered, self._taught = (saved.numbered, saved.taught) if saved else (0, 0)

    def process(self, events: Given) -> list[Prediction]:
        """Predict a batch, and weigh its events for labelling. One bad event refuses the whole batch."""
        ids, decoded, json_of = self._reader.read(events, self._numbered)
        if not ids:
            self._loop.answer([], self._clock())
            return []
        self._numbered += len(ids)
        served = self._loop.process(ids, decoded, self._clock(), json_of)
        return list(served.messages(ids, self._loop.scorer.model.version))

    def take_requests(self) -> list[LabelRequest]:
        """The requests made since the last call. They may be about events of earlier batches."""
        requests, self._requests = self._untaken_requests(), []
        return requests

    def learn(self, labels: Mapping[str, Any]) -> None:
        """Answer requests by id. None skips or retracts. If some labels are refused, the others are still taken."""
        self._answer([{"id": identifier, "label": label} for identifier, label in labels.items()])

    def teach(self, events: Given, labels: Iterable[Any]) -> None:
        """Learn from labelled events that were not requested. They cost no budget, and may be in any order.

        Those without an id are named `taught-0` and so on.
        """
        ids, _, json_of = self._reader.read(events, self._taught, prefix="taught-")
        labels = list(labels)
        if len(labels) != len(ids):
            raise UserError(f"there are {len(ids):,} events and {len(labels):,} labels")
        self._taught += len(ids)
        texts = map(msgspec.Raw, map(json_of, range(len(ids))))
        self._answer({"id": i, "label": y, "event": x} for i, x, y in zip(ids, texts, labels, strict=True))

    def status(self) -> LearnerStatus:
        """Counts, and in `.figures` the risk and the regret with their 95% intervals."""
        return self._loop.learner.status(fresh=True)

    def model(self) -> Model:
        """The model as it is now. Later labels do not change it."""
        return Model(self._loop.learner.published_model(), self._settings)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all state, events and labels included."""
        settings = portable_settings(self._settings, *Settings.model_fields.keys() - _NOT_SAVED)
        saved = _Saved(settings, self._loop.state(), self._untaken_requests(), self._numbered, self._taught)
        write_sealed(Path(path), "state", saved)

    def _untaken_requests(self) -> list[LabelRequest]:
        new = self._loop.take_requests()
        self._requests += [LabelRequest(r.id, r.kind, msgspec.json.decode(r.event), r.probability) for r in new]
        return self._requests

    def _answer(self, given: Iterable[Mapping[str, Any]]) -> None:
        answers, refusals = [], []
        for answer in given:
            try:
                answers.append(cast(Answer, self._decoder.answer(_answer_json(answer))))
            except BadMessageError as error:
                refusals.append((answer["id"], error.detail))
        count = len(answers) + len(refusals)
        if refusals := refusals + self._loop.answer(answers, self._clock()):
            identifier, detail = refusals[0]
            raise UserError(f"{len(refusals)} of {count} labels were refused, such as that of {identifier!r}: {detail}")


def _answer_json(answer: Mapping[str, Any]) -> bytes:
    # JSON would make NaN a null, and so retract a label.
    if answer["label"] is not None and to_json(answer["label"]) == b"null":
        raise BadMessageError("bad_label", "the label is not a finite number; use None to skip or retract")
    return to_json(answer)
