"""The whole loop in one process: the daemon's scorer and learner, joined by calls instead of a log."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from labelsieve.ops.status import LearnerStatus
from labelsieve.service.api.events import EventReader, Given, to_json
from labelsieve.service.api.model import Model, portable_settings
from labelsieve.service.engine.learner import Learner
from labelsieve.service.engine.scorer import Scorer
from labelsieve.service.serving.scorer_reports import Report
from labelsieve.service.settings import Settings
from labelsieve.service.storage.sealed_files import read_sealed, write_sealed
from labelsieve.service.storage.tables import SavedState
from labelsieve.streams.decoding.decoder import Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Prediction, Record, Rejected

_NOT_SAVED = {"kafka", "http", "log", "data_dir", "device"}


class LabelRequest(NamedTuple):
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
        # Here no label can overtake its event, so one with an unknown id is refused at once.
        requests = settings.requests.model_copy(update={"unmatched_seconds": 0})
        self._learner = Learner(
            settings.model_copy(update={"requests": requests}), saved.state.copy() if saved else None
        )
        self._scorer = Scorer(settings)
        self._state = saved.state if saved else SavedState(b"", None, {})
        self._requests = saved.requests if saved else []
        self._numbered, self._taught = (saved.numbered, saved.taught) if saved else (0, 0)

    def process(self, events: Given) -> list[Prediction]:
        """Predict a batch, and weigh its events for labelling. One bad event refuses the whole batch."""
        ids, decoded, json_of = self._reader.read(events, self._numbered)
        if not ids:
            self._step([], [])
            return []
        self._numbered += len(ids)
        self._scorer.model = self._learner.published_model()
        batch = self._scorer.score(ids, decoded, json_of)
        self._step(batch.reports, [])
        return list(batch.predictions.messages(ids, self._scorer.model.version))

    def take_requests(self) -> list[LabelRequest]:
        """The requests made since the last call. They may be about events of earlier batches."""
        requests, self._requests = self._requests, []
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
        self._answer([{"id": i, "label": y, "event": x} for i, x, y in zip(ids, texts, labels, strict=True)])

    def status(self) -> LearnerStatus:
        """Counts, and in `.figures` the risk and the regret with their 95% intervals."""
        return self._learner.status(fresh=True)

    def model(self) -> Model:
        """The model as it is now. Later labels do not change it."""
        return Model(self._learner.published_model(), self._settings)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all state, events and labels included."""
        self._state = self._state.after(self._learner.changes())
        settings = portable_settings(self._settings, *Settings.model_fields.keys() - _NOT_SAVED)
        write_sealed(Path(path), "state", _Saved(settings, self._state, self._requests, self._numbered, self._taught))

    def _answer(self, answers: Sequence[Mapping[str, Any]]) -> None:
        records, refusals = [], []
        for row, answer in enumerate(answers):
            try:
                records.append(Record(self._settings.topic("labels"), 0, row, None, _answer_json(answer)))
            except BadMessageError as error:
                refusals.append((answer["id"], error.detail))
        refusals += [(answers[each.source.offset]["id"], each.detail) for each in self._step([], records)]
        if refusals:
            identifier, detail = refusals[0]
            raise UserError(
                f"{len(refusals)} of {len(answers)} labels were refused, such as that of {identifier!r}: {detail}"
            )

    def _step(self, reports: Sequence[Report], answers: Sequence[Record]) -> list[Rejected]:
        rejected = []
        for message in self._learner.step(reports, answers, self._clock()):
            if message.topic == self._settings.topic("requests"):
                self._requests.append(LabelRequest(**msgspec.json.decode(message.value or b"")))
            elif message.topic == self._settings.topic("rejected"):
                rejected.append(msgspec.json.decode(message.value or b"", type=Rejected))
        return rejected


def _answer_json(answer: Mapping[str, Any]) -> bytes:
    # JSON would make NaN a null, and so retract a label.
    if answer["label"] is not None and to_json(answer["label"]) == b"null":
        raise BadMessageError("bad_label", "the label is not a finite number; use None to skip or retract")
    return to_json(answer)
