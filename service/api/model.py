"""A trained model on its own: it predicts as the scorers do, without a daemon or a log."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Self

import msgspec

from labelsieve.service.api.events import EventReader, Given, several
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


class Model:
    """Immutable, and safe to share between threads.

    >>> sieve = Sieve()
    >>> sieve.teach([{"size": size} for size in (1, 9, 2, 8)], ["small", "large", "small", "large"])
    >>> sieve.model().save("sizes.model")
    >>> Model.load("sizes.model").predict([{"size": 8.5}])[0].prediction
    'large'
    """

    def __init__(self, served: PublishedModel, settings: Settings) -> None:
        if served.fitted is None:
            raise UserError("there is no model yet, as no label has been learned")
        self._served, self._fitted, self._settings = served, served.fitted, settings
        self._reader = EventReader(settings.events)
        self.version, self.id_field = served.version, settings.events.id_field
        self.classes = list(served.fitted.classes)
        """Empty in regression."""
        self.fields = list(dict.fromkeys(field.path[0] for field in served.fitted.encoding.fields if field.width))
        """The top-level keys that it reads in an event."""
        self._field_set = frozenset(self.fields)

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str = "cpu") -> Self:
        """Read a file from `labelsieve export --model` or from `save`."""
        saved = read_sealed(Path(path), "model", _Saved)
        try:
            settings = Settings.model_validate_json(saved.settings).model_copy(update={"device": device})
            open_device(settings)
            return cls(PublishedModel.from_bytes(saved.model, settings), settings)
        except ValueError as error:
            raise UserError(f"cannot use {path}: {error}") from None

    def save(self, path: str | PathLike[str]) -> None:
        settings = portable_settings(self._settings, "task", "model", "events", "decisions", "baseline")
        write_sealed(Path(path), "model", _Saved(settings, self._served.to_bytes()))

    def predict(self, events: Given, first_number: int = 0) -> list[Prediction]:
        """An event without an id gets its number, counted from `first_number`.

        One with none of the model's fields gets None. Raises UserError if that is so for all of them.
        """
        return list(self.predictions(self._known(events), first_number))

    def predictions(self, events: Given, first_number: int = 0) -> Iterator[Prediction]:
        """As `predict`, but one by one, and whatever fields the events have."""
        slices = self._slices(events, first_number)
        return chain.from_iterable(served.messages(ids, self.version) for ids, served in slices)

    def probabilities(self, events: Given) -> list[dict[str, float]]:
        """For each event, the probability of every class; of none where `predict` gives None."""
        if not (classes := self.classes):
            raise UserError("a regression model has no classes; its predictions have an interval instead")
        rows = (row for _, served in self._slices(self._known(events), 0) for row in served.outputs.tolist())
        return [{} if math.isnan(row[0]) else dict(zip(classes, row, strict=True)) for row in rows]

    def _known(self, events: Given) -> Given:
        given, fields = events if isinstance(events, Sequence) else list(several(events)), self._field_set
        # What is no mapping at all gets the reader's own message.
        if given and fields and all(isinstance(each, Mapping) and fields.isdisjoint(map(str, each)) for each in given):
            raise UserError(f"the events have none of the model's fields, such as {self.fields[0]!r}")
        return given

    def _slices(self, events: Given, number: int) -> Iterator[tuple[Sequence[str], Predictions]]:
        for part in _in_slices(events):
            batch = self._reader.read(part, number)
            number += len(batch.ids)
            served = self._fitted.predict(batch.events)
            yield batch.ids, self._served.decided(served, self.classes, self._settings.decisions)


def _in_slices(events: Given) -> Iterator[Given]:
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
