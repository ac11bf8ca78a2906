"""The model as the learner publishes it and scorers run it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import msgspec
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from labelsieve.learners.copies import Copies
from labelsieve.learners.interface import Arrays
from labelsieve.learners.loading import load_predictor
from labelsieve.service.decision_options import DecisionOptions
from labelsieve.service.serving.device import predictor_on
from labelsieve.service.serving.fitted import Fitted, columns_of
from labelsieve.service.serving.gate import Gate
from labelsieve.service.serving.quota import ScorerQuota
from labelsieve.service.settings import Settings
from labelsieve.service.storage.tables import FORMAT_VERSION
from labelsieve.service.tasks.base import Predictions
from labelsieve.service.tasks.known import CLASSIFICATION, REGRESSION
from labelsieve.streams.encoding.encoder import Encoding


class _Parts(msgspec.Struct):
    encoding: bytes
    arrays: bytes
    classes: list[str] | None
    """None in regression."""
    costs: tuple[float, ...] = ()
    temper: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0


class _Published(msgspec.Struct):
    format: int
    version: int
    quota: ScorerQuota = msgspec.field(name="pace")
    parts: _Parts | None
    screen: float = math.inf
    gate: Gate | None = None
    favours: tuple[Annotated[float, msgspec.Meta(ge=1, le=1000)], ...] = ()
    renamed: dict[str, str] = {}


@dataclass(frozen=True)
class PublishedModel:
    version: int
    quota: ScorerQuota
    fitted: Fitted | None
    """None while there is neither a label nor a class name to go by."""
    screen: float = math.inf
    """The bound on margin / width under which an event of a small batch is a candidate."""
    gate: Gate | None = None
    favours: tuple[float, ...] = ()
    """By class: the factor on its predictions' chance of being a quiz."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The present names of classes, by the keys of those that a baseline may still use."""

    @cached_property
    def copies(self) -> Copies | None:
        return Copies(columns_of(self.fitted.encoding)) if self.fitted else None

    def decided(self, served: Predictions, classes: Sequence[str], options: DecisionOptions) -> Predictions:
        """With what the [decisions] table adds to each prediction."""
        if gate := self.gate or (Gate() if options.max_error else None):
            served = served._replace(autos=(gate.levels(served.expected_loss) <= gate.certified).tolist())
        if options.probabilities and classes:
            order = np.argsort(-served.outputs, axis=1, kind="stable")[:, : options.probabilities]
            names, chances = np.array(classes, object)[order], np.take_along_axis(served.outputs, order, 1).round(4)
            rows = zip(served.values, names.tolist(), chances.tolist(), strict=True)
            leading = [None if value is None else dict(zip(*pairs, strict=True)) for value, *pairs in rows]
            served = served._replace(leading=leading)
        return served

    def to_bytes(self) -> bytes:
        parts = None
        if fitted := self.fitted:
            classes = list(fitted.classes) if fitted.task.has_classes else None
            arrays = pack_arrays(fitted.predictor.arrays())
            parts = _Parts(fitted.encoding.to_json(), arrays, classes, fitted.costs, fitted.temper)
        return msgspec.msgpack.encode(
            _Published(
                FORMAT_VERSION, self.version, self.quota, parts, self.screen, self.gate, self.favours, self.renamed
            )
        )

    @classmethod
    def from_bytes(cls, blob: bytes, settings: Settings) -> Self:
        """Raises ValueError unless the model loads and gives a finite prediction."""
        try:
            published = msgspec.msgpack.decode(blob, type=_Published)
            if published.format > FORMAT_VERSION:
                raise ValueError(f"it has format {published.format}, and this release reads {FORMAT_VERSION}")
            fitted = _checked(published.parts, settings) if published.parts else None
            if published.favours and len(published.favours) != len(fitted.classes if fitted else ()):
                raise ValueError("it favours classes that it lacks")
        except (msgspec.DecodeError, SafetensorError, ValueError, LookupError, RuntimeError, TypeError) as error:
            raise ValueError(f"the model is not sound: {error}") from error
        decided = published.screen, published.gate, published.favours, published.renamed
        return cls(published.version, published.quota, fitted, *decided)


def _checked(parts: _Parts, settings: Settings) -> Fitted:
    encoding, arrays = Encoding.from_json(parts.encoding, settings.features), unpack_arrays(parts.arrays)
    task = REGRESSION if parts.classes is None else CLASSIFICATION
    predictor = predictor_on(settings.device, load_predictor(arrays, settings.model, task.has_classes))
    fitted = Fitted(task, encoding, predictor, parts.classes or (), parts.costs, parts.temper)
    with np.errstate(all="ignore"):
        outputs = fitted.predict_encoded(encoding.encode([{}])).outputs
    if not np.isfinite(outputs).all() or (parts.classes is not None and outputs.shape[1] != len(parts.classes)):
        raise ValueError("it does not give a finite output for each class or target")
    return fitted


def pack_arrays(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack_arrays(packed: bytes) -> Arrays:
    return safetensors.numpy.load(packed)
