"""The whole loop for a Python program: events in, predictions and requests out, labels back."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, cast

import msgspec

from labelsieve.ops.status import LearnerStatus
from labelsieve.ops.wording import counted
from labelsieve.service.api.events import Batch, EventReader, Given
from labelsieve.service.api.frames import column_names, is_frame
from labelsieve.service.api.json_forms import to_json
from labelsieve.service.api.labels import ById, Class, ClassTypes, as_class, labels_by_id, listed_labels
from labelsieve.service.api.model import Model, portable_settings
from labelsieve.service.engine.loop import Loop
from labelsieve.service.settings import Settings
from labelsieve.service.storage.sealed_files import read_sealed, write_sealed
from labelsieve.service.storage.tables import SavedState
from labelsieve.service.target_file import read_targets
from labelsieve.streams.decoding.class_labels import spelling
from labelsieve.streams.decoding.decoder import Answer, Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import MachineRequest, Origin, Prediction
from labelsieve.streams.orders import Order, Rename, Retire, Retract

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
    machine_requests: list[LabelRequest] = []
    class_types: bytes = b"[]"
    columns: list[str] = []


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
        declared, table = list[Class](), settings.get("labels")
        if isinstance(table, Mapping) and "classes" in table:
            declared = _declared(table["classes"])
            # The settings take no float, and would read 1.0 as true.
            classes = [spelling(each) if type(each) is float else each for each in declared]
            settings["labels"] = {**table, "classes": classes}
        self._open(Settings(**settings), clock, None, ClassTypes(declared))

    @classmethod
    def load(cls, path: str | PathLike[str], *, clock: Callable[[], float] = time.time, device: str = "cpu") -> Self:
        """Go on from where `save` was called, with the same settings, balance and open requests."""
        saved = read_sealed(Path(path), "state", _Saved)
        sieve = cls.__new__(cls)
        settings = Settings.model_validate_json(saved.settings).model_copy(update={"device": device})
        sieve._open(settings, clock, saved, ClassTypes.from_json(saved.class_types))
        return sieve

    def _open(self, settings: Settings, clock: Callable[[], float], saved: _Saved | None, types: ClassTypes) -> None:
        self._settings, self._clock = settings, clock
        self._types, self._columns = types, saved.columns if saved else []
        self._note_types(settings.labels.classes)
        self._reader = EventReader(settings.events)
        self._decoder, self._loop = (
            Decoder(settings.events),
            Loop(settings, saved.state if saved else None, read_targets(settings.targets)),
        )
        self._requests = {"person": saved.requests if saved else [], "machine": saved.machine_requests if saved else []}
        self._numbered, self._taught = (saved.numbered, saved.taught) if saved else (0, 0)

    def process(self, events: Given) -> list[Prediction]:
        """Predict a batch, and weigh its events for labelling. One bad event refuses the whole batch."""
        ids, decoded, json_of = self._read(events, self._numbered)
        if not ids:
            self._loop.answer([], self._clock())
            return []
        self._numbered += len(ids)
        served = self._loop.process(ids, decoded, self._clock(), json_of)
        return list(self._types.applied_to(served).messages(ids, self._loop.scorer.model.version))

    def take_requests(self, source: Literal["person", "machine"] = "person") -> list[LabelRequest]:
        """The requests made since the last call. They may be about events of earlier batches."""
        if source not in self._requests:
            raise UserError('requests are for the source "person" or "machine"')
        requests, self._requests[source] = self._untaken_requests()[source], []
        return requests

    def answered_by(self, identifier: str) -> list[str | None]:
        """The people who have answered for this event. A request for it is meant for somebody else."""
        return self._loop.learner.answered_by(identifier)

    def learn(self, labels: ById, *, labeller: str | None = None, source: Origin = "person") -> None:
        """Answer requests by id, in a dict or a pandas Series. If some labels are refused, the others are still taken.

        In a dict, None skips, or takes back this labeller's answer. A Series' missing labels are passed over.
        """
        about = _about(labeller, source)
        self._answer([{"id": identifier, "label": label, **about} for identifier, label in labels_by_id(labels)])

    def teach(
        self, events: Given, labels: Iterable[Any], *, labeller: str | None = None, source: Origin = "person"
    ) -> None:
        """Learn from labelled events that were not requested. They cost no budget, and may be in any order.

        Labels go with events by position, and an event whose label is missing is passed over. Those without an id
        are named `taught-0` and so on.
        """
        labels, about = listed_labels(labels), _about(labeller, source)
        ids, _, json_of = self._read(events, self._taught, prefix="taught-")
        if len(labels) != len(ids):
            raise UserError(f"cannot pair {counted(len(ids), 'event')} with {counted(len(labels), 'label')}")
        self._taught += len(ids)
        rows = (row for row, label in enumerate(labels) if label is not None)
        self._answer({"id": ids[at], "label": labels[at], "event": msgspec.Raw(json_of(at)), **about} for at in rows)

    def retract(
        self, labeller: str | None, since: datetime | None = None, until: datetime | None = None, *, undo: bool = False
    ) -> None:
        """Take back a labeller's answers of a period, or let them count again. A time without a zone is local."""
        self._order(Retract(labeller, since and since.astimezone(UTC), until and until.astimezone(UTC), undo))

    def rename_class(self, old: object, new: object) -> None:
        """In all its labels, and in later answers. If `new` exists, the two merge for good."""
        old, new = as_class(old), as_class(new)
        self._order(Rename(spelling(old), spelling(new)))
        self._types.rename(old, new)

    def retire_class(self, name: object, *, undo: bool = False) -> None:
        """Stop predicting it, and ask about its events again as the budget allows."""
        self._order(Retire(spelling(as_class(name)), undo))

    def examples(self) -> list[dict[str, Any]]:
        """The labels that it holds, each with its event and its votes, as `labelsieve export` writes them."""
        examples = (each for each in self._loop.learner.examples() if each.label is not None)
        rows = [each.exported() | {"event": msgspec.json.decode(each.event)} for each in examples]
        for row in rows:
            for labelled in (row, *row["votes"]):
                labelled["label"] = self._types.of(labelled["label"])
        return rows

    def status(self) -> LearnerStatus:
        """Counts, and in `.figures` the risk and the regret with their 95% intervals."""
        return self._loop.learner.status(fresh=True)

    def model(self) -> Model:
        """The model as it is now. Later labels do not change it."""
        return Model(self._loop.learner.published_model(), self._settings, self._types, self._columns)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all state, events and labels included."""
        settings = portable_settings(self._settings, *Settings.model_fields.keys() - _NOT_SAVED)
        for_people, for_machine = self._untaken_requests().values()
        own = for_people, self._numbered, self._taught, for_machine, self._types.to_json(), self._columns
        write_sealed(Path(path), "state", _Saved(settings, self._loop.state(), *own))

    def _read(self, events: Given, number: int, prefix: str = "") -> Batch:
        batch = self._reader.read(events, number, prefix, self._columns)
        if not self._columns and is_frame(events):
            self._columns = column_names(events)
        return batch

    def _note_types(self, labels: Iterable[Any]) -> None:
        if self._settings.task == "classification":
            self._types.add(label[0] if type(label) is list else label for label in labels if label is not None)

    def _untaken_requests(self) -> dict[str, list[LabelRequest]]:
        for each in self._loop.take_requests():
            request = LabelRequest(each.id, each.kind, msgspec.json.decode(each.event), each.probability)
            self._requests["machine" if isinstance(each, MachineRequest) else "person"].append(request)
        return self._requests

    def _order(self, order: Order) -> None:
        for _, detail in self._loop.answer([order], self._clock()):
            raise UserError(f"nothing was changed: {detail}")

    def _answer(self, given: Iterable[Mapping[str, Any]]) -> None:
        answers, refusals = [], []
        for answer in given:
            try:
                answers.append(cast(Answer, self._decoder.answer(_answer_json(answer))))
            except BadMessageError as error:
                refusals.append((answer["id"], error.detail))
        count, refused = len(answers) + len(refusals), self._loop.answer(answers, self._clock())
        not_taken = {id(each) for each, _ in refused}
        self._note_types(each.label for each in answers if id(each) not in not_taken)
        if refusals := refusals + [(each.id, why) for each, why in refused]:
            identifier, detail = refusals[0]
            raise UserError(f"{len(refusals)} of {count} labels were refused, such as that of {identifier!r}: {detail}")


def _about(labeller: str | None, source: Origin) -> dict[str, object]:
    return {} if (labeller, source) == (None, "person") else {"labeller": labeller, "source": source}


def _declared(classes: Iterable[Any]) -> list[Class]:
    try:
        return [as_class(each) for each in listed_labels(classes)]
    except UserError as error:
        raise ValueError(f"labels.classes: {error}") from None


def _answer_json(answer: Mapping[str, Any]) -> bytes:
    # JSON would make NaN a null, and so retract a label.
    if answer["label"] is not None and to_json(answer["label"]) == b"null":
        raise BadMessageError("bad_label", "the label is missing or not a finite number; use None to skip or retract")
    return to_json(answer)
