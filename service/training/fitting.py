"""The sampler that the settings name, with the classes that its outputs stand for."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from labelsieve.learners.factory import make_sampler
from labelsieve.learners.forking import fork
from labelsieve.learners.interface import Columns, Ints, Labelled, Matrix
from labelsieve.service.serving.device import open_device, predictor_on, sampler_on
from labelsieve.service.serving.fitted import Fitted, columns_of
from labelsieve.service.settings import Settings
from labelsieve.service.tasks.known import TASKS
from labelsieve.streams.decoding.class_labels import class_texts
from labelsieve.streams.encoding.encoder import Encoding
from labelsieve.streams.errors import UserError
from labelsieve.streams.messages import Value


class Fitting:
    def __init__(self, settings: Settings) -> None:
        open_device(settings)
        self._device, self.task, self.classes = settings.device, TASKS[settings.task], list[str]()
        self.follow(settings)
        arguments = settings.model, settings.seed, settings.targets.given, self.task.has_classes
        try:
            self.sampler = sampler_on(settings.device, make_sampler, *arguments)
        except ValueError as error:
            raise UserError(f"wrong setting: {error}") from None

    def follow(self, settings: Settings) -> None:
        """Take up their classes and costs. It takes effect with `start`."""
        self._decisions = settings.decisions
        self.class_texts = {} if settings.model.recipe.self_contained else class_texts(settings.labels)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.sampler, twin.classes = fork(self.sampler), self.classes.copy()
        return twin

    def start(self, encoding: Encoding) -> Columns:
        """Forget the classes, but for those whose names can be compared with the events' text."""
        names = encoding.encode_classes(list(self.class_texts.values())) if len(self.class_texts) > 1 else None
        self.classes = [] if names is None else list(self.class_texts)
        return replace(columns_of(encoding), class_names=names)

    def from_scratch(
        self, encoding: Encoding, sample: Matrix, x: Matrix, labels: Sequence[Value | None]
    ) -> Fitted | None:
        """With no labels, class names may still give a model."""
        self.sampler.restart(self.start(encoding), sample, self.labelled(np.arange(len(x)), x, labels))
        self.weigh_classes()
        return self.fitted(encoding)

    def labelled(self, serials: Ints, x: Matrix, labels: Sequence[Value | None]) -> Labelled:
        """A new class joins `classes`."""
        return Labelled(serials, x, self.task.encode(labels, self.classes))

    def weigh_classes(self) -> None:
        """Call it whenever the sampler has changed."""
        if costs := self._decisions.costs_of(self.classes):
            self.sampler.weigh(costs)

    def fitted(self, encoding: Encoding, distilled: bool = False) -> Fitted | None:
        if not (predictor := self.sampler.predictor(distilled)):
            return None
        costs = self._decisions.costs_of(self.classes)
        return Fitted(self.task, encoding, predictor_on(self._device, predictor), tuple(self.classes), costs)
