"""A trained model on its own: it predicts as the scorers do, without a daemon or a log."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, overload

import msgspec
from numpy.typing import NDArray

from labelsieve.service.api.estimator import Estimator
from labelsieve.service.api.events import Batch, EventReader, Given, Rows, several
from labelsieve.service.api.frames import Frame, column_names, is_frame
from labelsieve.service.api.json_forms import field_name
from labelsieve.service.api.labels import Class, ClassTypes, as_class, listed_labels
from labelsieve.service.serving.device import open_device
from labelsieve.service.serving.published import PublishedModel
from labelsieve.service.settings import Settings
from labelsieve.service.storage.chunked import Slots
from labelsieve.service.storage.sealed_files import read_sealed, write_sealed
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.topics import latest_values
from labelsieve.streams.decoding.event_batch import EventBatch
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Prediction
from labelsieve.streams.transport import Transport

_SLICE = 2000


class _Saved(msgspec.Struct):
    settings: str
    model: bytes
    class_types: bytes = b"[]"
    columns: list[str] = []


class Model(Estimator):
    """Immutable, and safe to share between threads. scikit-learn takes it for a fitted estimator.

    >>> sieve = Sieve()
    >>> sieve.teach([{"size": size} for size in range(10)], ["small"] * 5 + ["large"] * 5)
    >>> sieve.model().save("sizes.model")
    >>> [each.prediction for each in Model.load("sizes.model").predict([{"size": 0.5}, {"size": 8.5}])]
    ['small', 'large']
    """

    def __init__(
        self, served: PublishedModel, settings: Settings, types: ClassTypes | None = None, columns: Sequence[str] = ()
    ) -> None:
        if served.fitted is None:
            raise UserError("there is no model yet, as no label has been learned")
        self._served, self._fitted, self._settings = served, served.fitted, settings
        self._reader = EventReader(settings.events)
        self.version, self.id_field = served.version, settings.events.id_field
        super().__init__(list(map((types or ClassTypes(settings.labels.classes)).of, served.fitted.classes)))
        self._types = ClassTypes(self.classes)
        self.columns = list(columns)
        """Those of the first frame that its Sieve was given. An array's columns are taken to be these."""
        self.fields = list(dict.fromkeys(field.path[0] for field in served.fitted.encoding.fields if field.width))
        """The top-level keys that it reads in an event."""
        self._field_set = frozenset(self.fields)

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str = "cpu") -> Self:
        """Read a file from `labelsieve export --model` or from `save`."""
        saved = read_sealed(Path(path), "model", _Saved)
        try:
            return cls._restored(saved, device)
        except ValueError as error:
            raise UserError(f"cannot use {path}: {error}") from None

    def save(self, path: str | PathLike[str]) -> None:
        write_sealed(Path(path), "model", self._saved())

    def __reduce__(self) -> tuple[Any, ...]:
        """It reaches another process, as with scikit-learn's `n_jobs`, as the bytes that `save` writes."""
        return self._restored, (self._saved(), self._settings.device)

    def typed_like(self, labels: Iterable[Any]) -> Self:
        """This model with its classes in the types of these labels, such as `[0, 1]`. With none, they are text."""
        types = ClassTypes(as_class(label) for label in listed_labels(labels) if label is not None)
        return type(self)(self._served, self._settings, types, self.columns)

    @overload
    def predict(self, events: Frame, first_number: int = 0) -> NDArray[Any]: ...
    @overload
    def predict(self, events: Rows, first_number: int = 0) -> list[Prediction]: ...
    def predict(self, events: Given, first_number: int = 0) -> NDArray[Any] | list[Prediction]:
        """An array of labels for a frame or an array, and a `Prediction` for each of other events.

        An event without an id gets its number, counted from `first_number`. A `Prediction` is None for one with none
        of the model's fields. Raises UserError if that is so for all of them.
        """
        if type(events) is list and 0 < len(events) <= _SLICE:
            return list(self._messages(self._reader.read(self._known(events), first_number)))
        if is_frame(events):
            return self._predicted_array(events)
        return list(self.predictions(self._known(events), first_number))

    def predictions(self, events: Given, first_number: int = 0) -> Iterator[Prediction]:
        """A `Prediction` for each event or row, one by one, whatever fields they have."""
        return chain.from_iterable(map(self._messages, self._batches(events, first_number)))

    def probabilities(self, events: Given) -> list[dict[Class, float]]:
        """For each event, the probability of every class; of none where its `Prediction` is None."""
        self._require_classes()
        outputs = (self._fitted.predict(batch.events).outputs for batch in self._batches(self._known(events), 0))
        rows = (row for part in outputs for row in part[:, self._order].tolist())
        return [{} if math.isnan(row[0]) else dict(zip(self.classes, row, strict=True)) for row in rows]

    def _messages(self, batch: Batch) -> Iterator[Prediction]:
        fitted = self._fitted
        served = self._served.decided(fitted.predict(batch.events), fitted.classes, self._settings.decisions)
        return self._types.applied_to(served).messages(batch.ids, self.version)

    def _scored(self, events: Given) -> Iterator[Predictions]:
        for batch in self._batches(self._known(events), 0):
            yield self._fitted.predict_encoded(self._fitted.encoding.encode(batch.events))

    def _known(self, events: Given) -> Given:
        """Raises UserError unless some event has one of the model's fields."""
        fields, advice = self._field_set, ""
        if type(events) is list and events and type(events[0]) is dict and not fields.isdisjoint(events[0]):
            return events
        if is_frame(events):
            if not (names := column_names(events) or self.columns):
                names, advice = list(map(str, range(events.shape[1]))), "; give a frame with named columns"
            foreign = events.shape[0] > 0 and fields.isdisjoint(names)
        else:
            events = events if isinstance(events, Sequence) else list(several(events))
            # What is no mapping at all gets the reader's own message.
            strangers = (isinstance(each, Mapping) and fields.isdisjoint(map(field_name, each)) for each in events)
            foreign = len(events) > 0 and all(strangers)
        if fields and foreign:
            raise UserError(f"the events have none of the model's fields, such as {self.fields[0]!r}{advice}")
        return events

    def _batches(self, events: Given, number: int) -> Iterator[Batch]:
        for part in _in_slices(events):
            yield (batch := self._reader.read(part, number, columns=self.columns))
            number += len(batch.ids)

    def _saved(self) -> _Saved:
        settings = portable_settings(self._settings, "task", "model", "events", "decisions", "baseline")
        return _Saved(settings, self._served.to_bytes(), self._types.to_json(), self.columns)

    @classmethod
    def _restored(cls, saved: _Saved, device: str) -> Self:
        settings = Settings.model_validate_json(saved.settings).model_copy(update={"device": device})
        open_device(settings)
        served = PublishedModel.from_bytes(saved.model, settings)
        return cls(served, settings, ClassTypes.from_json(saved.class_types), saved.columns)


def _in_slices(events: Given) -> Iterator[Given]:
    if is_frame(events):
        return (events[start : start + _SLICE] for start in range(0, events.shape[0], _SLICE))
    if isinstance(events, list | EventBatch):
        return (events[start : start + _SLICE] for start in range(0, len(events), _SLICE))
    remaining = iter(several(events))
    return iter(lambda: list(islice(remaining, _SLICE)), [])


def published_model(settings: Settings, transport: Transport) -> Model:
    """The newest sound one, which is what a scorer would load."""
    topic, problem = settings.topic("model"), "there is no model yet, as no learner has run"
    try:
        slots = Slots(topic, "model", latest_values(transport, topic, threading.Event()))
    except ValueError as error:
        raise UserError(f"cannot read the model: {error}") from None
    for _, blob in slots.versions():
        try:
            return Model(PublishedModel.from_bytes(blob, settings), settings)
        except ValueError as error:
            problem = f"{error}. Use the daemon's settings."
    raise UserError(problem)


def portable_settings(settings: Settings, *names: str) -> str:
    """These settings as JSON, without the address and the password of a schema registry."""
    return settings.model_dump_json(
        include=set(names), exclude={"events": {"schema_registry_url", "schema_registry_auth"}}
    )
