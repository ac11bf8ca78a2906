"""A trained model on its own: it predicts as the scorers do, without a daemon or a log."""

import threading
from collections.abc import Iterable, Mapping
from itertools import islice, repeat
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec

from labelsieve.ops.library_logs import quiet_unless_configured
from labelsieve.service.device import open_device
from labelsieve.service.prediction import Classifier, Predictions
from labelsieve.service.sealed_files import read_sealed, write_sealed
from labelsieve.service.served import ServedModel
from labelsieve.service.settings import Settings
from labelsieve.service.slots import Slots
from labelsieve.service.topics import latest_values
from labelsieve.streams.decoding import Decoder, Event
from labelsieve.streams.errors import BadMessageError, UserError
from labelsieve.streams.messages import Prediction
from labelsieve.streams.transport import Transport

_SLICE = 2000


class _Saved(msgspec.Struct):
    settings: str
    model: bytes


class Model:
    """Immutable, and safe to share between threads."""

    def __init__(self, served: ServedModel, settings: Settings) -> None:
        if served.fitted is None:
            raise UserError("there is no model yet, as no label has been learned")
        self._served, self._fitted, self._settings = served, served.fitted, settings
        self._decoder = Decoder(settings.events)

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str = "cpu") -> Self:
        """Read a file from `labelsieve export --model` or from `save`."""
        quiet_unless_configured()
        saved = read_sealed(Path(path), "model", _Saved)
        try:
            settings = Settings.model_validate_json(saved.settings).model_copy(update={"device": device})
            open_device(settings)
            return cls(ServedModel.from_bytes(saved.model, settings), settings)
        except ValueError as error:
            raise UserError(f"cannot use {path}: {error}") from None

    def save(self, path: str | PathLike[str]) -> None:
        settings = portable_settings(self._settings, "task", "model", "events")
        write_sealed(Path(path), "model", _Saved(settings, self._served.to_bytes()))

    @property
    def version(self) -> int:
        return self._served.version

    @property
    def classes(self) -> list[str]:
        """Empty in regression."""
        return list(self._fitted.classes) if isinstance(self._fitted, Classifier) else []

    def predict(self, events: Iterable[Mapping[str, Any]], first_number: int = 0) -> list[Prediction]:
        """An event without an id gets its number, counted from `first_number`."""
        return [
            each
            for ids, served in self._slices(events, first_number)
            for each in as_messages(ids, served, self.version)
        ]

    def probabilities(self, events: Iterable[Mapping[str, Any]]) -> list[dict[str, float]]:
        """For each event, the probability of every class."""
        if not (classes := self.classes):
            raise UserError("a regression model has no classes; its predictions have an interval instead")
        rows = (row for _, served in self._slices(events, 0) for row in served.outputs.tolist())
        return [dict(zip(classes, row, strict=True)) for row in rows]

    def _slices(self, events: Iterable[Mapping[str, Any]], number: int) -> Iterable[tuple[list[str], Predictions]]:
        remaining = iter(several(events))
        while part := list(islice(remaining, _SLICE)):
            ids, decoded = read_events(self._decoder, part, number)
            number += len(part)
            yield ids, self._fitted.predict(decoded)


def published_model(settings: Settings, transport: Transport) -> Model:
    """The newest sound one, which is what a scorer would load."""
    slots = Slots(settings.topic("model"), "model")
    problem = "there is no model yet, as no learner has run"
    try:
        for record in latest_values(transport, settings.topic("model"), threading.Event()):
            slots.absorb(record)
    except ValueError as error:
        raise UserError(f"cannot read the model: {error}") from None
    for _, blob in slots.versions():
        try:
            return Model(ServedModel.from_bytes(blob, settings), settings)
        except ValueError as error:
            problem = f"{error}. Use the daemon's settings."
    raise UserError(problem)


def as_messages(ids: Iterable[str], served: Predictions, version: int) -> list[Prediction]:
    return list(map(Prediction, ids, served.values, served.confidences, repeat(version), served.lows, served.highs))


def portable_settings(settings: Settings, *names: str) -> str:
    """These settings as JSON, without the address and the password of a schema registry."""
    return settings.model_dump_json(
        include=set(names), exclude={"events": {"schema_registry_url", "schema_registry_auth"}}
    )


def several(events: Iterable[Mapping[str, Any]]) -> Iterable[Mapping[str, Any]]:
    if isinstance(events, Mapping) or hasattr(events, "columns"):
        raise UserError('give a list of events: [event] for one, or frame.to_dict("records") for a data frame')
    return events


def read_events(decoder: Decoder, events: Iterable[Mapping[str, Any]], number: int) -> tuple[list[str], list[Event]]:
    """Ids and events, read as if they had come through the events topic."""
    ids: list[str] = []
    decoded = []
    for event in events:
        try:
            identifier, copy, _ = decoder.event(to_json(event))
        except BadMessageError as error:
            raise UserError(f"event {number + len(ids):,} (counted from 0) cannot be used: {error.detail}") from None
        ids.append(identifier or str(number + len(ids)))
        decoded.append(copy)
    return ids, decoded


def to_json(value: object) -> bytes:
    """Also takes NumPy's numbers and arrays, dates and any mapping. Raises BadMessageError for the rest."""
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadMessageError("invalid_json", str(error)) from None


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
