"""The model as the learner publishes it and scorers run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from labelsieve.learners.interface import Arrays, Predictor, Scores
from labelsieve.learners.strategies import load_predictor
from labelsieve.service.saved import FORMAT_VERSION
from labelsieve.service.settings import Settings
from labelsieve.streams.decoding import Event
from labelsieve.streams.encoding import Encoding


class Pace(NamedTuple):
    """How much the learner wants from scorers, as shares of their events."""

    requests: float
    quizzes: float
    sample: float = 1.0
    screened: bool = True
    """False when the query rule must see every event."""


class Classifier(NamedTuple):
    encoding: Encoding
    predictor: Predictor
    classes: Sequence[str]

    def score(self, events: Sequence[Event]) -> Scores:
        return self.predictor.score(self.encoding.encode(events))


class _Published(msgspec.Struct):
    format: int
    version: int
    pace: Pace
    classifier: tuple[bytes, bytes, list[str]] | None


@dataclass(frozen=True)
class ServedModel:
    version: int
    pace: Pace
    classifier: Classifier | None
    """None until a label has been learned."""

    def to_bytes(self) -> bytes:
        parts = None
        if self.classifier:
            encoding, predictor, classes = self.classifier
            parts = encoding.to_json(), pack_arrays(predictor.arrays()), list(classes)
        return msgspec.msgpack.encode(_Published(FORMAT_VERSION, self.version, self.pace, parts))

    @classmethod
    def from_bytes(cls, blob: bytes, settings: Settings) -> Self:
        """Raises ValueError unless the model loads and gives a finite probability for each of its classes."""
        try:
            published = msgspec.msgpack.decode(blob, type=_Published)
            if published.format != FORMAT_VERSION:
                raise ValueError(f"it has format {published.format}, and this release reads {FORMAT_VERSION}")
            classifier = _checked(*published.classifier, settings) if published.classifier else None
        except (msgspec.DecodeError, SafetensorError, ValueError, LookupError, RuntimeError) as error:
            raise ValueError(f"the model is not sound: {error}") from error
        return cls(published.version, published.pace, classifier)


def _checked(encoding: bytes, arrays: bytes, classes: list[str], settings: Settings) -> Classifier:
    predictor = load_predictor(unpack_arrays(arrays), settings.model)
    classifier = Classifier(Encoding.from_json(encoding, settings.events), predictor, classes)
    probabilities = classifier.score([{}]).probabilities
    if probabilities.shape != (1, len(classes)) or not np.isfinite(probabilities).all():
        raise ValueError("it does not give a probability for each class")
    return classifier


def pack_arrays(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack_arrays(packed: bytes) -> Arrays:
    return safetensors.numpy.load(packed)
